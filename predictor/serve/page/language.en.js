export default {
  code: "en", // the backend's language code, and the primary subtag of matching voices
  name: "English", // as shown in Settings
  rows: ["q w e r t y u i o p", "a s d f g h j k l '", "Shift z x c v b n m Delete"], // the letter layer
  extras: [], // additional rows at the top of the symbol layer, for accented letters
  groups: ["abcdefgh", "ijklmno", "pqrs", "tuvwxyz"], // the group keys; those scanned first hold more letters
  closers: ".,?!:;)]…%”", // punctuation that takes no space before it
  abbreviations: ["etc", "approx", "appt", "dept", "vs", "eg", "ie", "cf", "tel"], // their full stop ends no sentence
  labels: {}, // translations, keyed by the English text
};
