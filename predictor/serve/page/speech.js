// Speech synthesis with local voices only, because a remote voice would send the message to its vendor.

import { language } from "./languages.js";
import { deviceStorage } from "./storage.js";

const START_TIMEOUT_MS = 5000; // a broken speech engine may neither speak nor report an error
const synthesis = window.speechSynthesis;

// This reference also prevents garbage collection during speech, which would lose the utterance's events.
let currentUtterance = null;

// Return a Map from a unique name to each local voice for the current language, or to every local voice if the
// language has none. The default voice comes first, then those for the browser's locale.
function getVoicesByName() {
  const localVoices = synthesis?.getVoices().filter((voice) => voice.localService) ?? [];
  const languageVoices = localVoices.filter((voice) => voice.lang.split(/[-_]/)[0] === language.code);
  const getPriority = (voice) => 2 * Boolean(voice.default) + (voice.lang === navigator.language);
  const voices = (languageVoices.length ? languageVoices : localVoices).sort((a, b) => getPriority(b) - getPriority(a));
  const voicesByName = new Map();
  for (const voice of voices) {
    let name = voice.name;
    for (let suffix = 2; voicesByName.has(name); suffix++) name = `${voice.name} ${suffix}`;
    voicesByName.set(name, voice);
  }
  return voicesByName;
}

// Return the stored voice names: one for each language in which the user has selected a voice.
const getSavedVoiceNames = () => deviceStorage.voice?.split("\n") ?? [];

// Return the name of the voice for the current language, or undefined if the device has no local voice.
export function getVoiceName() {
  const voicesByName = getVoicesByName();
  return getSavedVoiceNames().find((name) => voicesByName.has(name)) ?? [...voicesByName.keys()][0];
}

// Select and store the next voice for the current language, wrapping around after the last.
export function selectNextVoice() {
  const names = [...getVoicesByName().keys()];
  const nextName = names[(names.indexOf(getVoiceName()) + 1) % names.length];
  const otherLanguagesNames = getSavedVoiceNames().filter((name) => !names.includes(name));
  if (nextName) deviceStorage.voice = [nextName, ...otherLanguagesNames].join("\n");
}

export const isSpeaking = () => currentUtterance !== null;

export function cancelSpeech() {
  currentUtterance = null;
  synthesis?.cancel();
}

// Start to speak `text`, and return true, or return false if the device has no local voice.
// `onEnd` is called with whether the speech succeeded, unless it is cancelled first.
export function startSpeech(text, onEnd) {
  const voice = getVoicesByName().get(getVoiceName());
  if (!voice) return false;
  cancelSpeech();
  const utterance = Object.assign(new SpeechSynthesisUtterance(text), { voice, lang: voice.lang });
  const finishSpeech = (succeeded) => {
    clearTimeout(startTimer);
    if (currentUtterance !== utterance) return;
    cancelSpeech();
    onEnd(succeeded);
  };
  const startTimer = setTimeout(() => finishSpeech(false), START_TIMEOUT_MS);
  utterance.onstart = () => clearTimeout(startTimer);
  utterance.onend = () => finishSpeech(true);
  utterance.onerror = () => finishSpeech(false);
  currentUtterance = utterance;
  synthesis.speak(utterance);
  return true;
}

// Start to load the voices, and call `onChange` whenever their list changes.
export function loadVoices(onChange) {
  if (synthesis) synthesis.onvoiceschanged = onChange;
  getVoicesByName(); // browsers start to load voices at the first call of getVoices()
}
