// A simulated switch user who makes no errors. scan_steps.py injects this script into the keyboard page.
// The user reads only the buttons and the highlight, and presses only Space.
// The clock is simulated: it jumps to the page's next timer whenever the user lets the highlight advance.

const REACTION_TIME_MS = 200;
const POLL_INTERVAL_MS = 10;
const LAYER_COUNT = 3; // group keys, symbols and letters
const WORD_PATTERN = /^\p{L}+('\p{L}+)*/u;

const nativeSetTimeout = setTimeout.bind(window);
const timersById = new Map();
let nowMs = 0;
let lastTimerId = 0;
performance.now = () => nowMs;
window.clearTimeout = (id) => timersById.delete(id);
window.setTimeout = (callback, delayMs) => {
  timersById.set(++lastTimerId, { callback, dueMs: nowMs + delayMs });
  return lastTimerId;
};

const queryAll = (selector) => [...document.querySelectorAll(selector)];
const getHighlighted = () => document.querySelector(".highlighted");
const isLoading = () => document.querySelector('#suggestions[aria-busy="true"]') !== null;
const getLabel = (button) => button.textContent.toLowerCase();
const getMessageText = () => document.getElementById("text").value.toLowerCase();

const findKey = (label) => queryAll("#keyboard button").find((button) => getLabel(button) === label);
const findGroupKey = (letter) => queryAll("#keyboard .group").find((button) => getLabel(button).includes(letter));

let cost; // the { steps, presses } of the current line

// Wait until the suggestions have loaded and the scan has started. Throw if the page shows an error.
async function waitForScan() {
  while (!getHighlighted() || isLoading()) await new Promise((resolve) => nativeSetTimeout(resolve, POLL_INTERVAL_MS));
  const errorBanner = document.querySelector("#error-banner:not([hidden])");
  if (errorBanner) throw new Error(errorBanner.textContent);
}

// Activate `button` by scanning. A highlight on it or on its row costs a press, and any other costs a step.
async function selectButton(button) {
  for (let isSelected = false; !isSelected;) {
    await waitForScan();
    const highlighted = getHighlighted();
    if (highlighted.contains(button)) {
      isSelected = highlighted === button;
      cost.presses++;
      nowMs += REACTION_TIME_MS;
      for (const type of ["keydown", "keyup"]) {
        document.body.dispatchEvent(new KeyboardEvent(type, { key: " ", bubbles: true }));
      }
    } else {
      const [id, { callback, dueMs }] = [...timersById].sort((a, b) => a[1].dueMs - b[1].dueMs)[0];
      cost.steps++;
      timersById.delete(id);
      nowMs = dueMs;
      callback();
    }
  }
  await waitForScan();
}

// Select the key or the group key for `character`, switching layers until one has it.
async function typeCharacter(character) {
  const findButton = () => findKey(character === " " ? "space" : character) ?? findGroupKey(character);
  for (let switchCount = 0; !findButton(); switchCount++) {
    if (switchCount === LAYER_COUNT) throw new Error(`the page has no key for ${character}`);
    await selectButton(findKey("123") ?? findKey("abc"));
  }
  await selectButton(findButton());
}

// Enter the first word of `remainingText`, or the longest suggestion that matches its start.
// Return the number of characters entered.
async function enterWord(remainingText) {
  const [word] = remainingText.match(WORD_PATTERN);
  const isMatch = (text) =>
    text && remainingText.startsWith(text) && !/^'?\p{L}/u.test(remainingText.slice(text.length));
  for (let typedCount = 0; ; typedCount++) {
    if (word[typedCount] === "'" && findGroupKey("a")) continue; // group taps omit apostrophes
    const isComplete = typedCount === word.length && getMessageText().endsWith(word);
    if (isComplete && remainingText[typedCount] !== " ") return typedCount;
    const [suggestionButton] = queryAll("#suggestions button")
      .filter((button) => isMatch(getLabel(button)))
      .sort((a, b) => getLabel(b).length - getLabel(a).length);
    if (suggestionButton) {
      const { length } = getLabel(suggestionButton);
      await selectButton(suggestionButton);
      return length;
    }
    if (isComplete) return typedCount;
    if (typedCount < word.length) await typeCharacter(word[typedCount]);
    else {
      await selectButton(findKey("spell")); // an out-of-vocabulary word is apparent only after its last tap
      return enterWord(remainingText);
    }
  }
}

// Enter `line`, ignoring its case but including its punctuation, and speak it. Return { steps, presses, text }.
// The text box is then cleared at no cost.
window.enterLine = async (line) => {
  cost = { steps: 0, presses: 0 };
  await waitForScan();
  for (let remainingText = line.toLowerCase(); remainingText;) {
    const startsWithWord = WORD_PATTERN.test(remainingText);
    const isSpaceEntered = remainingText[0] === " " && getMessageText().endsWith(" ");
    if (!startsWithWord && !isSpaceEntered) await typeCharacter(remainingText[0]);
    remainingText = remainingText.slice(startsWithWord ? await enterWord(remainingText) : 1);
  }
  const [speakButton, clearButton] = queryAll("#actions button");
  await selectButton(speakButton);
  const text = getMessageText();
  clearButton.click();
  return { ...cost, text };
};
