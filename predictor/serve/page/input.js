// Event listeners for the physical keyboard, the switch and the text box, and focus management.

import { activateButton } from "./buttons.js";
import { setAccessMethod } from "./settings.js";
import { isSpeaking } from "./speech.js";

const getElement = (id) => document.getElementById(id);

// `page` provides message, scanner, applyEdit(change), addPartnerTurn(text), speakMessage() and stopSpeech().
export function addInputListeners(page) {
  addTextBoxListeners(page);
  addAccessBarListeners(page.scanner);

  document.addEventListener("keydown", (event) => {
    const action = event.isComposing ? null : findKeyAction(event, page);
    if (!action) return focusTextBoxForTyping(event);
    event.preventDefault();
    if (!event.repeat) action(); // a switch is often held down for long enough to auto-repeat
  });
  document.addEventListener("keyup", () => page.scanner.releaseSwitch());
  addEventListener("blur", () => page.scanner.releaseSwitch());

  // A click outside the text fields keeps the focus in the message's text box.
  document.addEventListener("mousedown", (event) => {
    if (event.target.closest("textarea, input")) return;
    event.preventDefault();
    getElement("text").focus();
  });
}

function addTextBoxListeners({ applyEdit, message }) {
  const textBox = getElement("text");
  const syncSelection = () => {
    const { text, start, end } = message.state;
    const hasMoved = textBox.selectionStart !== start || textBox.selectionEnd !== end;
    if (textBox.value === text && hasMoved) applyEdit(() => {}); // every edit starts by reading the selection
  };
  document.addEventListener("selectionchange", syncSelection);

  // The browser performs most edits itself. These are intercepted, because they depend on the message's state.
  textBox.addEventListener("beforeinput", (event) => {
    syncSelection();
    const { spaced: hasAutoSpace, taps } = message.state;
    const change = {
      historyUndo: () => message.undo(),
      historyRedo: () => message.redo(),
      insertText: hasAutoSpace && event.data?.length === 1 && (() => message.typeCharacter(event.data)),
      deleteContentBackward: taps.length && (() => message.deleteBackward()),
    }[event.inputType];
    if (!change) return;
    event.preventDefault();
    applyEdit(change);
  });
  textBox.addEventListener("input", ({ inputType }) =>
    applyEdit(() => message.applyNativeEdit(textBox, inputType?.startsWith("delete"))),
  );
}

// Make the access bar act as a switch. It freezes the highlight at pointerdown but selects at pointerup,
// because only then does a browser grant the user activation that speech and copying need.
function addAccessBarListeners(scanner) {
  const accessBar = getElement("access-bar");
  let isPressAccepted = false;
  accessBar.onpointerdown = ({ pointerId }) => {
    if (!scanner.isEnabled) return;
    accessBar.setPointerCapture(pointerId);
    isPressAccepted = scanner.pressSwitch();
  };
  accessBar.onpointerup = accessBar.onpointercancel = () => {
    if (isPressAccepted) scanner.selectHighlighted();
    isPressAccepted = false;
    scanner.releaseSwitch();
  };
  accessBar.oncontextmenu = (event) => event.preventDefault();
  accessBar.onclick = ({ detail: clickCount }) => {
    if (!clickCount) scanner.selectHighlighted(); // from assistive technology, which sends no pointer events
  };
}

// Return the function that a keydown event triggers, or null to leave the event to the browser.
function findKeyAction({ key, code, altKey, ctrlKey, metaKey, shiftKey, target }, page) {
  const { applyEdit, message, scanner } = page;
  if (target === getElement("partner")) {
    if (key === "Enter") return () => submitPartnerTurn(page);
    // Here Space types only after a word. Otherwise it is the switch, which must work wherever the focus was left.
    if (key !== " " || /\S$/.test(target.value)) return null;
  }
  if (scanner.isEnabled && (key === " " || key === "Enter")) {
    return () => {
      getElement("text").focus();
      if (scanner.pressSwitch()) scanner.selectHighlighted();
    };
  }
  if (key === "Escape") return isSpeaking() ? page.stopSpeech : () => applyEdit(() => setAccessMethod(null));
  // Match `code`, because the digit keys give other characters on many layouts. Alt with Ctrl is AltGr, which types.
  const suggestionButton = getElement("suggestions").children[code.match(/^Digit(\d)$/)?.[1] - 1];
  if (suggestionButton && altKey !== ctrlKey) return () => activateButton(suggestionButton);
  const shortcutKey = (ctrlKey || metaKey) && !altKey && key.toLowerCase();
  if (shortcutKey === "z" && !shiftKey) return () => applyEdit(() => message.undo());
  if (shortcutKey === "z" || shortcutKey === "y") return () => applyEdit(() => message.redo());
  if (key === "Enter" && !shiftKey && !target.closest("button")) return page.speakMessage;
  return null;
}

function submitPartnerTurn({ addPartnerTurn }) {
  const text = getElement("partner").value.trim();
  getElement("partner").value = "";
  getElement("text").focus();
  if (text) addPartnerTurn(text);
}

// Focus the message's text box if a keydown event edits text, unless the partner's field has the focus.
function focusTextBoxForTyping({ key, target }) {
  const editsText = key === " " ? !target.closest("button") : /^(.|Dead|Backspace)$/u.test(key);
  if (editsText && target !== getElement("partner")) getElement("text").focus();
}
