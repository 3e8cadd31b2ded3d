// An SMSC on npm's smpp. It prints one JSON line with its port, and one for each
// submit_sm as that library decodes it. A number's last digits choose the answer.
const smpp = require('smpp');

const print = (event) => console.log(JSON.stringify(event));
const statuses = { '0058': smpp.ESME_RTHROTTLED, '0011': smpp.ESME_RINVDSTADR, '0008': smpp.ESME_RSYSERR };
let lastID = 0;

const server = smpp.createServer((session) => {
  session.on('error', () => {});
  session.on('bind_transceiver', (pdu) => {
    const known = pdu.system_id === 'volley' && pdu.password === 'p@ss/w' && pdu.interface_version === 0x34;
    session.send(pdu.response(known ? {} : { command_status: smpp.ESME_RINVPASWD }));
    session.enquire_link(() => print({ event: 'link answered' }));
    session.deliver_sm({ source_addr_ton: 1, source_addr: '8613800138000', short_message: 'STOP' }, (reply) => print({ event: 'reply', status: reply.command_status }));
  });
  session.on('enquire_link', (pdu) => session.send(pdu.response()));
  session.on('unbind', (pdu) => {
    print({ event: 'unbind' });
    session.send(pdu.response());
  });
  session.on('submit_sm', (pdu) => {
    print({
      event: 'submit',
      from: `${pdu.source_addr_ton}/${pdu.source_addr_npi} ${pdu.source_addr}`,
      to: `${pdu.dest_addr_ton}/${pdu.dest_addr_npi} ${pdu.destination_addr}`,
      coding: pdu.data_coding,
      header: Buffer.concat(pdu.short_message.udh || []).toString('hex'),
      text: pdu.short_message.message,
    });
    const status = statuses[pdu.destination_addr.slice(-4)];
    session.send(pdu.response(status ? { command_status: status } : { message_id: `peer-${++lastID}` }));
  });
});

server.listen(0, '127.0.0.1', () => print({ event: 'listening', port: server.address().port }));
process.stdin.on('end', () => process.exit()).resume();
