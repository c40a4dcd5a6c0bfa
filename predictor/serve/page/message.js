// The message being edited, as a sequence of immutable states. The text box is a view of the current state.

import { language } from "./languages.js";

const MAX_UNDO_STEPS = 200;
const WORD_JOINER_PATTERN = /^['’/-]$/; // characters that continue the preceding word
const SPACED_PUNCTUATION_PATTERN = /^[?!:;»]$/; // spaced on both sides where they are not `closers`, as in French

// A state is saved to session storage as it is, so these property names are a stored format.
const EMPTY_TAP_STATE = {
  taps: [], // ambiguous key events for the backend to decode: a group key's letters, or an [x, y] point
  guess: "", // the provisional text for `taps`, which ends at the cursor
  offered: [], // the suggestions that were shown, and not selected, before each of `taps`
};
const EMPTY_STATE = {
  id: 0, // the message ID, which is constant across the edits of one message
  text: "",
  start: 0, // the selection's offsets in `text`
  end: 0,
  spaced: false, // whether the space before the cursor was inserted automatically
  presses: 0, // the number of keystrokes spent on this message
  ...EMPTY_TAP_STATE,
};

export class Message {
  #state;
  #undoStack = [];
  #redoStack = [];
  #lastEditWasDeletion = false;

  constructor(savedState) {
    this.#state = savedState ?? EMPTY_STATE;
  }

  get state() {
    return this.#state;
  }

  // The text before the selection, without the guess.
  get textBefore() {
    const { text, start, guess } = this.#state;
    return text.slice(0, start - guess.length);
  }

  // The text after the selection.
  get textAfter() {
    return this.#state.text.slice(this.#state.end);
  }

  // Whether any tap came from a group key.
  get hasGroupTaps() {
    return this.#state.taps.some((tap) => typeof tap === "string");
  }

  get savedKeystrokeCount() {
    return Math.max(0, this.#state.text.length - this.#state.presses);
  }

  get canUndo() {
    return this.#undoStack.length > 0;
  }

  get canRedo() {
    return this.#redoStack.length > 0;
  }

  // Insert `character`. After an automatic space, punctuation moves or removes that space as the language requires.
  typeCharacter(character) {
    const { spaced: hasAutoSpace, guess } = this.#state;
    const before = this.textBefore + guess;
    const beforeSpace = before.slice(0, -1);
    const closesQuote = character === '"' && before.split('"').length % 2 === 0;
    const continuesWord = WORD_JOINER_PATTERN.test(character) && /[\p{L}\p{N}]$/u.test(beforeSpace);
    if (!hasAutoSpace) this.#setText(before + character);
    else if (character === " ") this.#state = { ...this.#state, spaced: false };
    else if (closesQuote || language.closers.includes(character)) this.#setTextWithAutoSpace(beforeSpace + character);
    else if (continuesWord) this.#setText(beforeSpace + character);
    else if (SPACED_PUNCTUATION_PATTERN.test(character)) this.#setTextWithAutoSpace(before + character);
    else this.#setText(before + character);
  }

  // Append `tap`, shown provisionally as `letter`. `shownSuggestions` are the suggestions that the user skipped.
  addTap(tap, letter, shownSuggestions = []) {
    const taps = [...this.#state.taps, tap];
    const guess = this.#state.guess + letter;
    const offered = [...this.#state.offered, ...shownSuggestions];
    this.#setText(this.textBefore + guess, this.textAfter, { taps, guess, offered });
  }

  // Replace the guess with the prediction's best decoding of the taps: the first uncorrected suggestion that has
  // one letter for each tap, or else the start of the first uncorrected suggestion.
  updateGuess({ suggestions, prefix }) {
    const completions = suggestions.filter(({ corrected }) => !corrected).map(({ text }) => text.slice(prefix.length));
    const tappedLettersPattern = new RegExp(`^(?:\\P{L}*\\p{L}){${this.#state.taps.length}}`, "u");
    const completion = completions.find((text) => text.match(tappedLettersPattern)?.[0] === text) ?? completions[0];
    const decodedText = completion?.match(tappedLettersPattern)?.[0];
    if (!decodedText) return;
    const guess = this.#applyGuessCase(decodedText);
    this.#state = { ...this.#state, ...joinAtCursor(this.textBefore + guess, this.textAfter), guess };
  }

  // Keep the guess as ordinary text, and clear the taps.
  commitGuess() {
    this.#state = { ...this.#state, ...EMPTY_TAP_STATE };
  }

  // Delete the guess, and clear the taps.
  discardGuess() {
    if (this.#state.guess) this.#setText(this.textBefore);
  }

  // Replace the word at the cursor (the prediction's `prefix`, the guess and its `suffix`) with `suggestionText`.
  insertSuggestion(suggestionText, { prefix, suffix, space_before: needsSpaceBefore }) {
    const context = this.textBefore.slice(0, this.textBefore.length - prefix.length) + (needsSpaceBefore ? " " : "");
    const before = context + (prefix ? suggestionText : this.#applyGuessCase(suggestionText));
    const after = this.textAfter.slice(suffix.length);
    const isElision = /['’]$/.test(suggestionText);
    if (isElision) this.#setText(before, after);
    else this.#setTextWithAutoSpace(before, after);
  }

  // Delete the last tap if there is one, or else the selection, or else the grapheme cluster before the cursor.
  deleteBackward() {
    const { start, end, taps, guess } = this.#state;
    const { textBefore, textAfter } = this;
    if (taps.length) {
      const shorterGuess = guess.replace(/\P{L}*\p{L}$/u, "");
      this.#setText(textBefore + shorterGuess, textAfter, { taps: taps.slice(0, -1), guess: shorterGuess }, true);
    } else {
      const before = start < end ? textBefore : textBefore.slice(0, this.#findGraphemeBoundary(-1));
      this.#setText(before, textAfter, {}, true);
    }
  }

  clear() {
    this.#setText("", "");
  }

  // Record an edit that the browser has made in `textBox`.
  applyNativeEdit(textBox, isDeletion) {
    this.#pushState({ text: textBox.value, start: textBox.selectionStart, end: textBox.selectionEnd }, isDeletion);
  }

  // Select from `start` to `end`. If that changes the selection, the guess and any automatic space become text.
  setSelection(start, end = start) {
    if (start === this.#state.start && end === this.#state.end) return;
    this.#state = { ...this.#state, start, end, spaced: false, ...EMPTY_TAP_STATE };
    this.#lastEditWasDeletion = false;
  }

  // Move the cursor by one grapheme cluster, or collapse the selection. `direction` is -1 for left and 1 for right.
  moveCursor(direction) {
    const { start, end } = this.#state;
    if (start < end) this.setSelection(direction < 0 ? start : end);
    else this.setSelection(this.#findGraphemeBoundary(direction));
  }

  undo() {
    this.#restoreState(this.#undoStack, this.#redoStack);
  }

  redo() {
    this.#restoreState(this.#redoStack, this.#undoStack);
  }

  // Push the current state onto `targetStack`, and pop its replacement from `sourceStack`, unless that is empty.
  #restoreState(sourceStack, targetStack) {
    if (!sourceStack.length) return;
    targetStack.push(this.#state);
    this.#state = sourceStack.pop();
    this.#lastEditWasDeletion = false;
  }

  // Return the offset of the next grapheme cluster boundary from the cursor in `direction`, which is -1 or 1.
  #findGraphemeBoundary(direction) {
    const { text, start } = this.#state;
    const grapheme = new Intl.Segmenter().segment(text).containing(direction < 0 ? start - 1 : start);
    if (!grapheme) return start;
    return direction < 0 ? grapheme.index : grapheme.index + grapheme.segment.length;
  }

  // Capitalize `text` if the guess is capitalized. The backend cannot, because taps carry no case.
  #applyGuessCase(text) {
    return /^\p{Lu}/u.test(this.#state.guess) ? text.replace(/^./u, (initial) => initial.toUpperCase()) : text;
  }

  // Set the text to `before` and `after` with exactly one space between them, or none if punctuation follows.
  #setTextWithAutoSpace(before, after = this.textAfter) {
    if (after && (language.closers.includes(after[0]) || /^['’"/\n-]/.test(after))) this.#setText(before, after);
    else this.#setText(`${before} `, after.replace(/^ /, ""), { spaced: true });
  }

  // Set the text to `before` and `after` with the cursor between them. `fields` are further state properties.
  #setText(before, after = this.textAfter, fields = {}, isDeletion = false) {
    this.#pushState({ ...joinAtCursor(before, after), ...fields }, isDeletion);
  }

  // Make a new state from `fields`, count one keystroke, and record an undo step if the text changed.
  #pushState(fields, isDeletion) {
    const previous = this.#state;
    const hasTextChanged = fields.text !== previous.text;
    // It is a new message if the previous text was empty or entirely selected.
    const isNewMessage = hasTextChanged && previous.end - previous.start === previous.text.length;
    this.#state = {
      ...EMPTY_STATE,
      id: isNewMessage ? Math.random() : previous.id,
      presses: isNewMessage ? 1 : previous.presses + 1,
      ...fields,
    };
    if (!hasTextChanged) return;
    // Consecutive deletions are one undo step, so that one Undo reverts a key that was held down too long.
    if (!(isDeletion && this.#lastEditWasDeletion)) {
      this.#undoStack = [...this.#undoStack.slice(1 - MAX_UNDO_STEPS), previous];
    }
    this.#redoStack = [];
    this.#lastEditWasDeletion = isDeletion;
  }
}

// Return the state properties for the text `before + after`, with the cursor between the two.
function joinAtCursor(before, after) {
  return { text: before + after, start: before.length, end: before.length };
}
