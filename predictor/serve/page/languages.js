// The page's languages and translations. Each language is a data file, whose fields language.en.js documents.

import de from "./language.de.js";
import en from "./language.en.js";
import es from "./language.es.js";
import fr from "./language.fr.js";

export const LANGUAGES = [en, es, fr, de];

export let language = en; // the current language

// Make the language with this `code` current, or English if there is none.
export function setLanguage(code) {
  language = LANGUAGES.find((candidate) => candidate.code === code) ?? en;
  document.documentElement.lang = language.code;
}

// Translate `englishLabel` into the current language, and replace each {} in it with the next of `values`.
export function t(englishLabel, ...values) {
  const label = Object.hasOwn(language.labels, englishLabel) ? language.labels[englishLabel] : englishLabel;
  return label.replace(/{}/g, () => values.shift());
}
