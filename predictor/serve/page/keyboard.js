// The on-screen keyboard: a language's letters, the symbols, or group keys, which each hold several letters.

import { language, t } from "./languages.js";
import { deviceStorage } from "./storage.js";

// A row is its key names, separated by spaces.
const SYMBOL_ROWS = ["1 2 3 4 5 6 7 8 9 0", '- / : ; ( ) £ $ € "', "Line ! @ # & + = % Delete"];
const BOTTOM_ROW = ", Space . ? Left Right";
const GROUPED_BOTTOM_ROW = ". ? Delete , Space Spell 123"; // Space comes late, because a suggestion adds its own

const KEY_CHARACTERS = { Space: " ", Line: "\n" };
const KEY_LABELS = { Shift: "⇧", Delete: "⌫", Line: "↵", Left: "←", Right: "→" };
const KEY_ARIA_LABELS = {
  "'": "Apostrophe",
  ",": "Comma",
  ".": "Full stop",
  "?": "Question mark",
  Shift: "Shift",
  Delete: "Delete",
  Line: "New line",
  Left: "Cursor left",
  Right: "Cursor right",
};

const SENTENCE_LOOKBEHIND_CHARACTERS = 80;

export class Keyboard {
  #layer = null; // "symbols", "letters" while one word is spelt without the group keys, or null for the default
  #shiftOverride = null; // the Shift state that the user chose for the next letter, or null for automatic
  #page;

  // `page` provides message, suggestions, applyEdit(change) and runAfterDecoding(action).
  constructor(page) {
    this.#page = page;
  }

  // Whether the group keys are shown. They are not after a failed request, since only the backend can decode them.
  get isGrouped() {
    return deviceStorage.keys === "few" && !this.#layer && !this.#page.suggestions.error;
  }

  // The [x, y] centre of each letter's key, in key widths.
  get keyCenters() {
    const centers = language.rows.flatMap((row, y) =>
      row.split(" ").map((key, x, keys) => [key, [x + 0.5 + (keys[0] === "Shift" ? 0.5 : 0), y + 0.5]]),
    );
    return Object.fromEntries(centers.filter(([key]) => /^\p{L}$/u.test(key)));
  }

  // Reset the state that lasts for one word: the Shift override and the "letters" layer.
  endWord() {
    this.#shiftOverride = null;
    if (this.#layer === "letters") this.#layer = null;
  }

  // Return the current layer as rows of items for `renderRows`.
  buildRows() {
    const buildRow = (row) => row.split(" ").map((key) => this.#buildKey(key));
    if (this.isGrouped) {
      return [...language.groups.map((letters) => [this.#buildGroupKey(letters)]), buildRow(GROUPED_BOTTOM_ROW)];
    }
    if (this.#layer !== "symbols") return [...language.rows, `123 ${BOTTOM_ROW}`].map(buildRow);
    return [...language.extras, ...SYMBOL_ROWS, `ABC ${BOTTOM_ROW}`].map(buildRow);
  }

  get #isShifted() {
    const { textBefore, state } = this.#page.message;
    return this.#shiftOverride ?? isSentenceStart(textBefore + state.guess);
  }

  #applyShift(letter) {
    const uppercase = letter.toUpperCase();
    return this.#isShifted && uppercase.length === 1 ? uppercase : letter; // "ß" must not become "SS"
  }

  #buildGroupKey(letters) {
    const { prediction, pendingResponse } = this.#page.suggestions;
    const shownSuggestions = prediction && !pendingResponse ? prediction.suggestions.map(({ text }) => text) : [];
    const addTap = (message) => message.addTap(letters, this.#applyShift(letters[0]), shownSuggestions);
    return { label: [...letters].join(" "), className: "group", onActivate: () => this.#applyKeyEdit(addTap) };
  }

  #buildKey(key) {
    const { applyEdit, suggestions } = this.#page;
    const item = { label: KEY_LABELS[key] ?? t(key), ariaLabel: KEY_ARIA_LABELS[key] && t(KEY_ARIA_LABELS[key]) };
    const buildControlKey = (change, properties) => ({
      ...item,
      className: "control",
      onActivate: () => applyEdit(change),
      ...properties,
    });
    switch (key) {
      case "Shift":
        return buildControlKey(() => (this.#shiftOverride = !this.#isShifted), { pressed: this.#isShifted });
      case "Delete":
        return buildControlKey((message) => message.deleteBackward(), { repeatable: true });
      case "Left":
      case "Right":
        return buildControlKey((message) => message.moveCursor(key === "Left" ? -1 : 1), {
          repeatable: true,
          className: "control arrow",
        });
      case "123":
      case "ABC":
        return buildControlKey(() => (this.#layer = key === "123" ? "symbols" : null));
      case "Spell":
        return buildControlKey((message) => {
          message.discardGuess();
          this.#layer = "letters";
        });
    }
    const character = KEY_CHARACTERS[key] ?? key;
    const maxProbability = Math.max(Number.MIN_VALUE, ...Object.values(suggestions.letterProbabilities));
    return {
      ...item,
      label: key in KEY_CHARACTERS ? item.label : this.#applyShift(key),
      className: { Space: "space", Line: "control" }[key],
      // The square root keeps the second and third letters visible when the first has a probability near 1.
      shade: Math.sqrt((suggestions.letterProbabilities[character] ?? 0) / maxProbability).toFixed(2),
      onActivate: (offset) => this.#typeCharacter(character, offset),
    };
  }

  // Type `character`. A letter with a dwell's `offset` from its key's centre is entered as a tap at that point.
  #typeCharacter(character, offset) {
    const center = this.keyCenters[character];
    const casedCharacter = this.#applyShift(character);
    if (offset && center) {
      const point = [center[0] + offset[0], center[1] + offset[1]];
      this.#applyKeyEdit((message) => message.addTap(point, casedCharacter));
    } else {
      this.#page.runAfterDecoding(() => {
        if (!/[\p{L}'-]/u.test(character)) this.endWord();
        this.#applyKeyEdit((message) => message.typeCharacter(casedCharacter));
      });
    }
  }

  // Apply `change` to the message, then reset the Shift override.
  #applyKeyEdit(change) {
    this.#page.applyEdit((message) => {
      change(message);
      this.#shiftOverride = null;
    });
  }
}

// Return whether a new sentence starts after `textBefore`. A full stop does not end a sentence after an initial,
// an abbreviation such as "p.m." or "etc.", or another full stop.
export function isSentenceStart(textBefore) {
  const [, text, separator] = textBefore.slice(-SENTENCE_LOOKBEHIND_CHARACTERS).match(/^(.*?)(\s*[¿¡"“„«(]?\s*)$/su);
  if (!text || separator.includes("\n")) return true;
  const [, lastWord, terminator] = text.match(/([\p{L}\p{N}'’]*)([.?!]+)\s?["”“’»)]*$/u) ?? [];
  if (!terminator || !/^"?\s/.test(separator)) return false;
  if (terminator !== ".") return /[?!]$/.test(terminator);
  return !/^(?!I$)\p{L}$/u.test(lastWord) && !language.abbreviations.includes(lastWord.toLowerCase());
}
