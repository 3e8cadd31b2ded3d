// The pages work without this script, apart from a new batch's aids. It keeps live pages up to date.
'use strict';

document.cookie = `volley_zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/console; max-age=31536000; samesite=lax`;

// Fetches a page's content, or follows where the server says to go.
async function part(address, options = {}) {
  const response = await fetch(address, { ...options, headers: { 'volley-part': '1' } });
  const next = response.headers.get('volley-go');
  if (next) location.assign(next);
  const page = new DOMParser().parseFromString(await response.text(), 'text/html');
  return { ok: response.ok, content: page.querySelector('.content') };
}

async function keepLive() {
  const shown = document.querySelector('main > [data-live]');
  if (!shown) return;
  const busy = () => document.hidden || !getSelection().isCollapsed || shown.querySelector(':focus-visible, :active');
  if (!busy()) {
    const { ok, content } = await part(shown.dataset.live).catch(() => ({}));
    shown.classList.toggle('stale', !ok);
    if (ok && content && !busy()) {
      const places = [...shown.querySelectorAll('.scroll')].map((box) => box.scrollLeft);
      shown.replaceWith(content);
      content.querySelectorAll('.scroll').forEach((box, i) => { box.scrollLeft = places[i] ?? 0; });
    }
  }
  setTimeout(keepLive, 2000);
}
setTimeout(keepLive, 2000);

const form = document.getElementById('composer');
if (form) {
  const { text, file, phone_column: phoneColumn } = form.elements;
  const button = (step) => form.querySelector(`[data-step=${step}]`);
  const latest = {};
  let changes = 0;

  // Shows one step's answer in a box, unless a later one has been asked for.
  async function ask(step, box, body) {
    const mine = (latest[box] = Symbol(step));
    const target = document.getElementById(box);
    target.setAttribute('aria-busy', 'true');
    const answer = await part(`/console/new/${step}`, { method: 'POST', body }).catch((error) => ({ content: String(error) }));
    if (latest[box] !== mine) return {};
    target.removeAttribute('aria-busy');
    target.replaceChildren(answer.content ?? '');
    return answer;
  }
  const some = (...names) => new URLSearchParams(['token', ...names].map((name) => [name, form.elements[name].value]));

  // Sending takes a preview of exactly what is in the form.
  function previewed(is) {
    button('send').disabled = !is;
    button('preview').classList.toggle('primary', !is);
  }
  previewed(false);

  let counting;
  form.addEventListener('input', ({ target }) => {
    if (target.name === 'draft') return;
    changes++;
    previewed(false);
    clearTimeout(counting);
    if (text.value) counting = setTimeout(() => ask('count', 'count', some('text', 'category', 'region')), 150);
  });

  form.addEventListener('change', async ({ target }) => {
    if (!['file', 'encoding', 'sheet', 'region'].includes(target.name) || !file.files.length) return;
    const { ok, content } = await ask('columns', 'columns', new FormData(form));
    if (!ok) return;
    const chosen = content.querySelector('[data-subject]')?.textContent;
    const names = [...content.querySelectorAll('[data-choice]')].map((choice) => choice.textContent);
    phoneColumn.replaceChildren(new Option('—', ''), ...names.map((name) => new Option(name, name, false, name === chosen)));
  });

  form.addEventListener('click', ({ target }) => {
    if (target.dataset.step === 'draft') ask('draft', 'draft', some('draft'));
    if (!target.matches('[data-choice]')) return;
    if (target.closest('#draft')) text.value = target.textContent;
    else text.setRangeText(`{{${target.textContent}}}`, text.selectionStart, text.selectionEnd, 'end');
    text.focus();
    text.dispatchEvent(new Event('input', { bubbles: true }));
  });

  form.addEventListener('submit', async (event) => {
    event.preventDefault();
    if (document.activeElement.name === 'draft') return button('draft').click();
    const { step } = event.submitter.dataset;
    const asked = changes;
    const { ok } = await ask(step, 'result', new FormData(form));
    if (step === 'preview') previewed(ok && asked === changes);
    document.getElementById('result').scrollIntoView({ block: 'nearest' });
  });
}
