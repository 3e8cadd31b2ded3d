package console

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/access"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/session"
)

func (v *visit) cookie(name string) string {
	if cookie, err := v.r.Cookie("volley_" + name); err == nil {
		return cookie.Value
	}
	return ""
}

// setCookie deletes it when the value is empty.
func (v *visit) setCookie(name, value string) {
	cookie := &http.Cookie{
		Name: "volley_" + name, Value: value, Path: root, MaxAge: 365 * 24 * 3600, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: v.HTTPS || v.r.TLS != nil || v.r.Header.Get("x-forwarded-proto") == "https",
	}
	if value == "" {
		cookie.MaxAge = -1
	} else if name == "session" {
		cookie.MaxAge = int(session.Life.Seconds())
	}
	http.SetCookie(v.w, cookie)
}

// goTo stays within the console, whatever it is given.
func (v *visit) goTo(path string) {
	if !strings.HasPrefix(path, root+"/") || strings.Contains(path, "/..") || strings.ContainsAny(path, "\\\r\n") {
		path = root + "/"
	}
	if v.r.Header.Get("volley-part") != "" { // a script cannot see a redirect
		v.w.Header().Set("volley-go", path)
		return
	}
	http.Redirect(v.w, v.r, path, http.StatusSeeOther)
}

// formToken is what each form has to carry. Only the holder of the log-in's cookie can know it.
func (v *visit) formToken() string {
	sum := sha256.Sum256([]byte("form " + v.token))
	return hex.EncodeToString(sum[:16])
}

func (v *visit) isOwnForm(token string) bool {
	return subtle.ConstantTimeCompare([]byte(token), []byte(v.formToken())) == 1
}

const staleForm = "This form is from another log-in. Load the page again."

// loggedIn finds the visitor, and checks a form's token. An upload's is checked as it is read.
func loggedIn(serve func(*visit)) func(*visit) {
	return func(v *visit) {
		token := v.cookie("session")
		key, err := session.Find(v.r.Context(), v.DB, token)
		if err == nil {
			v.token, v.login = token, &httpapi.Login{Key: key}
			if chosen, err := uuid.Parse(v.cookie("merchant")); err == nil {
				v.login.For = &chosen
			}
			if v.me = fetch[httpapi.Me](v, "/v1/me"); v.problem != nil && v.problem.Status == http.StatusNotFound { // chosen in another deployment
				v.login.For, v.problem = nil, nil
				v.me = fetch[httpapi.Me](v, "/v1/me")
			}
		}
		switch {
		case errors.Is(err, session.ErrUnknown), v.problem != nil && v.problem.Status == http.StatusUnauthorized:
			v.goTo(root + "/login")
		case err != nil:
			v.failInside(err)
		case v.problem != nil:
			v.fail(v.problem.Status, v.problem.Detail)
		case v.r.Method == http.MethodPost && !v.isUpload() && !v.isOwnForm(v.r.PostFormValue("token")):
			v.fail(http.StatusForbidden, staleForm)
		default:
			serve(v)
		}
	}
}

func (v *visit) showLogin(trouble string) {
	status := http.StatusOK
	if trouble != "" {
		status = http.StatusUnauthorized
	}
	v.render(status, "login", page{Title: "Log in", Trouble: trouble})
}

func (v *visit) logIn() {
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, 8<<10)
	secret := strings.TrimSpace(v.r.PostFormValue("key"))
	request := v.request(http.MethodGet, "/v1/me", nil)
	request.Header.Set("authorization", "bearer "+secret)
	switch _, problem := call[httpapi.Me](v, request); {
	case problem == nil:
		v.start(access.HashOf(secret))
	case problem.Status == http.StatusUnauthorized:
		v.showLogin("That key is unknown, or has been revoked.")
	default:
		v.showLogin(problem.Detail)
	}
}

func (v *visit) enter() {
	switch key, err := session.Redeem(v.r.Context(), v.DB, v.query("token")); {
	case err == nil:
		v.start(key)
	case errors.Is(err, session.ErrUnknown):
		v.showLogin("That link has been used, or is too old. Run volley console for another.")
	default:
		v.failInside(err)
	}
}

func (v *visit) start(key access.Hash) {
	token, err := session.Start(v.r.Context(), v.DB, key)
	if err != nil {
		v.failInside(err)
		return
	}
	v.setCookie("session", token)
	v.setCookie("merchant", "")
	v.goTo(root + "/")
}

func (v *visit) logOut() {
	if v.isUpload() {
		v.fail(http.StatusForbidden, staleForm)
	} else if err := session.End(v.r.Context(), v.DB, v.token); err != nil {
		v.failInside(err)
	} else {
		v.setCookie("session", "")
		v.goTo(root + "/login")
	}
}

// choose sets the language, the theme, or the merchant that an operator looks at. None of them changes any data.
func (v *visit) choose() {
	if name := v.query("name"); slices.Contains([]string{"language", "theme", "merchant"}, name) {
		v.setCookie(name, v.query("value"))
	}
	v.goTo(cmp.Or(v.query("back"), root+"/"))
}
