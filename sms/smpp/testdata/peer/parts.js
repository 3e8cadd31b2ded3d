// Reads a JSON array of texts, and prints how many parts Twilio's calculator gives each.
const { SegmentedMessage } = require('sms-segments-calculator');

const texts = JSON.parse(require('fs').readFileSync(0, 'utf8'));
console.log(JSON.stringify(texts.map((text) => new SegmentedMessage(text).segmentsCount)));
