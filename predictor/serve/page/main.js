// The page's entry point. Every edit goes through `applyEdit`, which saves the state, requests suggestions and
// renders the whole page.

import { callBackend, formatError, UnavailableError } from "./backend.js";
import { renderItem, renderRow, renderRows } from "./buttons.js";
import { Conversation } from "./conversation.js";
import { DwellSelector } from "./dwell.js";
import { addInputListeners } from "./input.js";
import { isSentenceStart, Keyboard } from "./keyboard.js";
import { language, setLanguage, t } from "./languages.js";
import { Message } from "./message.js";
import { ProfilePanel } from "./profile.js";
import { Scanner } from "./scanner.js";
import { buildSettingsRows, getStepMs, isSettingEnabled, setAccessMethod } from "./settings.js";
import { cancelSpeech, isSpeaking, loadVoices, startSpeech } from "./speech.js";
import { deviceStorage, loadTabState, saveTabState } from "./storage.js";
import { buildMessageFields, RETRY_DELAY_MS, SLOT_COUNT, Suggestions } from "./suggestions.js";

const MAX_SCANNED_TURN_COUNT = 4; // more would make the conversation's row slow to scan
const EXPIRY_CHECK_INTERVAL_MS = 10_000;

const getElement = (id) => document.getElementById(id);

const message = new Message(loadTabState("message"));
const conversation = new Conversation(loadTabState("conversation"));
const suggestions = new Suggestions({ onResponse: handlePredictResponse, onLetterProbabilities: render });
const keyboard = new Keyboard({ message, suggestions, applyEdit, runAfterDecoding });
const profilePanel = new ProfilePanel({ message, render, showStatus, showError, onProfileChange: renderAndRescan });
const dwellSelector = new DwellSelector({ getStepMs, pauseButton: getElement("access-bar") });
const scanner = new Scanner({
  getRows: getRowsInScanOrder,
  getStepMs,
  getPendingResponse: () => !suggestions.isOffline && suggestions.pendingResponse,
  announce: (text) => (getElement("scan-announcer").textContent = text),
  onIdleChange: () => {
    render();
    if (scanner.isIdle) getElement("scan-announcer").textContent = getElement("access-bar").textContent;
  },
});

let activePanel = null; // "My words" or "Settings", which replaces the keyboard, or null
let installedLanguageCodes = []; // the backend's languages
let status = null; // { text, isError }, shown until the next edit
let pendingAnnouncement = ""; // describes the last inserted suggestion; announced with the next suggestions
let renderedState = null; // the message state that the text box shows

const getCurrentMessageId = () => (message.state.text ? message.state.id : null);
const isMessageSpoken = () => conversation.getSpokenText(getCurrentMessageId()) === message.state.text.trim();

// State changes

// Read the text box's selection, call `change(message)`, and update the page.
function applyEdit(change) {
  const textBox = getElement("text");
  if (textBox.value === message.state.text) message.setSelection(textBox.selectionStart, textBox.selectionEnd);
  status = null;
  change(message);
  conversation.recordActivity();
  updatePage();
}

// Propagate the message and the settings to the conversation, storage, the backend, the DOM and the access methods.
function updatePage() {
  const messageId = getCurrentMessageId();
  if (messageId && isSettingEnabled("private")) conversation.markPrivate(messageId);
  conversation.finishTurns(messageId);
  learnAndSave();
  getElement("turns").scrollTop = 0; // shows the newest turn
  const wasRequestSent = suggestions.requestPrediction(buildPredictRequest());
  render();
  dwellSelector.setEnabled(isSettingEnabled("dwell"));
  scanner.setEnabled(isSettingEnabled("scanning"));
  if (wasRequestSent) scanner.restart();
}

function renderAndRescan() {
  render();
  scanner.restart();
}

function saveState() {
  saveTabState("message", conversation.isPrivate(getCurrentMessageId()) ? null : message.state);
  saveTabState("conversation", conversation);
}

// Send the finished messages to the backend, unless it is offline, and save the state to session storage.
async function learnAndSave() {
  const pendingLearning = suggestions.isOffline ? null : conversation.flushLearnQueue();
  saveState();
  await pendingLearning?.catch((error) => {
    saveState();
    if (error instanceof UnavailableError) setTimeout(learnAndSave, RETRY_DELAY_MS);
    else showStatus(t("Not learned: {}", formatError(error)), true);
  });
}

// Call `action` once the backend has decoded any group taps into a word, or at once if it is offline.
async function runAfterDecoding(action) {
  while (message.hasGroupTaps && suggestions.pendingResponse && !suggestions.isOffline) {
    await suggestions.pendingResponse;
  }
  action();
}

// Show `text` in the status line until the next edit. Empty `text` restores the default.
function showStatus(text, isError = false) {
  status = text ? { text, isError } : null;
  render();
}

function showError(error) {
  showStatus(formatError(error), true);
}

// Suggestions

function buildPredictRequest() {
  return {
    ...buildMessageFields(message, isSettingEnabled("scanning")),
    history: conversation.getHistory(getCurrentMessageId()),
    language: language.code,
    keys: keyboard.keyCenters,
  };
}

function handlePredictResponse(hasAvailabilityChanged) {
  const { prediction, isOffline } = suggestions;
  if (prediction && message.hasGroupTaps) message.updateGuess(prediction);
  if (prediction && !keyboard.isGrouped) suggestions.fetchLetterProbabilities(message.textBefore + message.state.guess);
  learnAndSave();
  render();
  dwellSelector.restartWithin(getElement("suggestions"));
  const numberedLabels = buildSuggestionItems().flatMap(({ ariaLabel, disabled }, index) =>
    disabled ? [] : `${index + 1} ${ariaLabel}`,
  );
  getElement("suggestion-announcer").textContent = pendingAnnouncement + numberedLabels.join(", ");
  pendingAnnouncement = "";
  if (hasAvailabilityChanged) scanner.restart();
  if (hasAvailabilityChanged && !isOffline) loadBackendInfo();
}

// Return one item for each suggestion slot. A slot is disabled while it is empty or stale.
function buildSuggestionItems() {
  const { prediction, pendingResponse } = suggestions;
  const { state } = message;
  const insertSuggestion = (text) => {
    if (message.state !== state) return; // the message has changed since this item was built
    const replacedText = prediction.prefix + state.guess + prediction.suffix;
    pendingAnnouncement = `${replacedText ? t("{} replaces {}", text, replacedText) : text}. `;
    message.insertSuggestion(text, prediction);
    keyboard.endWord();
  };
  return Array.from({ length: SLOT_COUNT }, (_, index) => {
    const { text = "", corrected } = prediction?.suggestions[index] ?? {};
    const description = text.includes(" ") ? t("{} (phrase)", text) : text;
    const ariaLabel = corrected ? t("{} (correction)", description) : description;
    return {
      label: text,
      ariaLabel: ariaLabel || t("Empty"),
      className: corrected ? "corrected" : "",
      disabled: !text || Boolean(pendingResponse),
      onActivate: () => applyEdit(() => insertSuggestion(text)),
    };
  });
}

// Fetch the backend's languages and profile status. Use the stored language if it is installed, or else the default.
async function loadBackendInfo() {
  const info = await callBackend("info").catch(() => null);
  if (!info) return;
  installedLanguageCodes = info.languages;
  setLanguage(installedLanguageCodes.includes(deviceStorage.language) ? deviceStorage.language : info.language);
  if (info.profile !== "ok") showStatus(info.profile, true);
  updatePage();
}

// Speech, the clipboard and the conversation

function speakText(text) {
  const hasStarted = startSpeech(text, (succeeded) =>
    showStatus(t(succeeded ? "Spoken" : "Speech failed."), !succeeded),
  );
  showStatus(t(hasStarted ? "Speaking…" : "This device has no voice."), !hasStarted);
}

function stopSpeech() {
  cancelSpeech();
  showStatus(t("Stopped"));
}

// Copy the message with execCommand, because the Clipboard API is unavailable over unencrypted HTTP.
// The text is selected first, because older iPads copy only a selection.
function copyMessage() {
  getElement("text").focus();
  getElement("text").setSelectionRange(0, message.state.text.trimEnd().length);
  const succeeded = document.execCommand("copy");
  showStatus(t(succeeded ? "Copied" : "The browser would not copy."), !succeeded);
}

// Record the message as a turn, and pass its text to `outputText`, which speaks or copies it.
// The turn is recorded even if the output fails, because the partner can read the screen.
function submitMessage(outputText) {
  runAfterDecoding(() =>
    applyEdit(() => {
      const text = message.state.text.trim();
      if (!text) return;
      message.commitGuess();
      conversation.recordUserTurn(getCurrentMessageId(), text);
      outputText(text);
    }),
  );
}

function speakMessage() {
  submitMessage(speakText);
}

function addPartnerTurn(text) {
  applyEdit(() => conversation.recordPartnerTurn(text, isSettingEnabled("private")));
}

// Restart the conversation. The message is cleared only if it has been spoken.
function startNewConversation() {
  if (isMessageSpoken()) message.clear();
  conversation.restart(getCurrentMessageId());
}

function restartExpiredConversation() {
  if (conversation.isExpired && conversation.turns.length) applyEdit(startNewConversation);
}

// Rendering

function togglePanel(panelName) {
  activePanel = activePanel === panelName ? null : panelName;
  if (activePanel === "My words") {
    conversation.finishTurns(null); // otherwise a word that is forgotten in the panel could be learned again later
    profilePanel.open(learnAndSave());
  }
  renderAndRescan();
}

function buildMenuItems() {
  const buildPanelItem = (name) => ({
    label: t(name),
    pressed: activePanel === name,
    onActivate: () => togglePanel(name),
  });
  const togglePrivateMode = () => (deviceStorage.private = !isSettingEnabled("private"));
  return [
    {
      label: t("Private"),
      className: "private",
      pressed: isSettingEnabled("private"),
      onActivate: () => applyEdit(togglePrivateMode),
    },
    { label: t("New chat"), onActivate: () => applyEdit(startNewConversation) },
    buildPanelItem("My words"),
    buildPanelItem("Settings"),
  ];
}

function buildActionItems() {
  const isBlank = !message.state.text.trim();
  const createEditHandler = (change) => () => applyEdit(change);
  const { canUndo, canRedo } = message;
  return [
    isSpeaking()
      ? { label: t("Stop"), className: "primary", onActivate: stopSpeech }
      : { label: t("Speak"), className: "primary", disabled: isBlank, onActivate: speakMessage },
    { label: t("Clear"), disabled: !message.state.text, onActivate: createEditHandler(() => message.clear()) },
    { label: t("Undo"), disabled: !canUndo, repeatable: true, onActivate: createEditHandler(() => message.undo()) },
    { label: t("Redo"), disabled: !canRedo, repeatable: true, onActivate: createEditHandler(() => message.redo()) },
    { label: t("Copy"), disabled: isBlank, onActivate: () => submitMessage(copyMessage) },
  ];
}

// Return an item for each turn, newest first. The user's turns are buttons that speak the turn again.
function buildTurnItems() {
  let userTurnCount = 0;
  return [...conversation.turns].reverse().map(({ speaker, text }) => {
    if (speaker !== "me") return { label: text };
    return {
      label: text,
      ariaLabel: t("Say again: {}", text),
      skipScan: ++userTurnCount > MAX_SCANNED_TURN_COUNT,
      onActivate: () => applyEdit(() => speakText(text)),
    };
  });
}

// Return the item for the access bar: the switch while scanning, with listeners in input.js, or else dwell's Pause.
function buildAccessBarItem() {
  if (isSettingEnabled("scanning")) {
    const label = scanner.isIdle ? "Resting: press to go on" : "Select: tap here, or press Space or Enter";
    return { label: t(label), className: scanner.isIdle ? "paused" : "" };
  }
  return {
    label: t(dwellSelector.isPaused ? "Paused: look here to go on" : "Pause"),
    className: dwellSelector.isPaused ? "paused" : "",
    onActivate: () => applyEdit(() => (dwellSelector.isPaused = !dwellSelector.isPaused)),
  };
}

function buildPanelRows() {
  if (activePanel === "Settings") return buildSettingsRows({ applyEdit, speakText, installedLanguageCodes });
  return activePanel ? profilePanel.buildRows() : [];
}

// Return the row elements to scan. The actions come first during speech, and after a sentence or a spoken message.
function getRowsInScanOrder() {
  if (activePanel) return [...getElement("panel").children, getElement("menu")];
  const typingRows = [getElement("suggestions"), ...getElement("keyboard").children];
  const actionRow = getElement("actions");
  const { text } = message.state;
  const isComplete = isSpeaking() || (text && (isMessageSpoken() || isSentenceStart(`${text} `)));
  const mainRows = isComplete ? [actionRow, ...typingRows] : [...typingRows, actionRow];
  return [...mainRows, getElement("turns"), getElement("menu")];
}

// Copy the message state to the text box. An unchanged state is skipped, because the user may have moved the cursor
// and the selectionchange event may still be queued.
function renderTextBox() {
  const textBox = getElement("text");
  const { text, start, end } = message.state;
  if (renderedState !== message.state) {
    if (textBox.value !== text) textBox.value = text;
    if (textBox.selectionStart !== start || textBox.selectionEnd !== end) textBox.setSelectionRange(start, end);
  }
  renderedState = message.state;
  if (start === text.length) textBox.scrollTop = textBox.scrollHeight;
}

function render() {
  const { error, isOffline, pendingResponse, latencyMs } = suggestions;
  const isPrivate = isSettingEnabled("private") || conversation.isPrivate(getCurrentMessageId());
  document.body.classList.toggle("private", isPrivate);
  document.body.classList.toggle("panel", Boolean(activePanel));
  getElement("keyboard").classList.toggle("grouped", keyboard.isGrouped);
  getElement("panel").hidden = !activePanel;
  getElement("suggestions").hidden = Boolean(error);
  getElement("suggestions").setAttribute("aria-busy", Boolean(pendingResponse));
  getElement("error-banner").hidden = !error;
  getElement("access-bar").hidden = !isSettingEnabled("scanning") && !isSettingEnabled("dwell");
  const savingsText = t("Keys saved: {}", message.savedKeystrokeCount);
  getElement("metrics").textContent = `${savingsText} · ${Math.round(latencyMs)} ms`;
  for (const [id, label] of Object.entries({ text: "Message", partner: "Partner's turn" })) {
    getElement(id).placeholder = t(label);
    getElement(id).setAttribute("aria-label", t(label));
  }

  const defaultStatus = t(isPrivate ? "Private: nothing is kept" : "Learns from what you speak or copy");
  const statusClass = status?.isError ? "error" : status ? "info" : "";
  renderItem(getElement("status"), { label: status?.text ?? defaultStatus, className: statusClass });
  const offlineHint = isOffline ? ` ${t("You can still type and speak.")}` : "";
  renderItem(getElement("error-banner"), { label: error ? formatError(error) + offlineHint : "" });
  renderItem(getElement("access-bar"), buildAccessBarItem());
  renderRow(getElement("menu"), buildMenuItems());
  renderRow(getElement("turns"), buildTurnItems());
  renderRow(getElement("actions"), buildActionItems());
  renderRow(getElement("suggestions"), buildSuggestionItems());
  renderRows(getElement("keyboard"), keyboard.buildRows());
  renderRows(getElement("panel"), buildPanelRows());
  renderTextBox();
}

// Start-up

addInputListeners({ applyEdit, message, scanner, addPartnerTurn, speakMessage, stopSpeech });
addEventListener("storage", updatePage); // applies a setting that another tab has changed
addEventListener("resize", render);
addEventListener("pagehide", () => {
  conversation.finishTurns(null);
  learnAndSave();
});
setInterval(restartExpiredConversation, EXPIRY_CHECK_INTERVAL_MS);
loadVoices(render);

const urlParameters = new URLSearchParams(location.search);
if (urlParameters.has("scan")) setAccessMethod("scanning");
else if (urlParameters.has("dwell")) setAccessMethod("dwell");
setLanguage(deviceStorage.language);
restartExpiredConversation();
updatePage();
loadBackendInfo();
