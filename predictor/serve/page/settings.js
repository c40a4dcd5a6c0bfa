// The settings, which persist in local storage, and the Settings panel.

import { language, LANGUAGES, setLanguage, t } from "./languages.js";
import { getVoiceName, selectNextVoice } from "./speech.js";
import { deviceStorage } from "./storage.js";

const STEP_OPTIONS_MS = [300, 400, 500, 600, 800, 1000, 1200, 1500, 2000, 2500, 3000, 4000, 6000];
const DEFAULT_STEP_MS = 1000;

// Return the boolean setting `name`: "private", "scanning" or "dwell".
export const isSettingEnabled = (name) => deviceStorage[name] === "true";

// Return the duration of a scan step, which is also the dwell time.
export const getStepMs = () => Number(deviceStorage.stepMs) || DEFAULT_STEP_MS;

// Enable only `accessMethod`, which is "scanning", "dwell", or null for direct selection.
export function setAccessMethod(accessMethod) {
  for (const name of ["scanning", "dwell"]) deviceStorage[name] = String(name === accessMethod);
}

// Return the Settings panel as rows of items. `installedLanguageCodes` are the languages that the backend has.
export function buildSettingsRows({ applyEdit, speakText, installedLanguageCodes }) {
  const buildItem = (label, change, properties) => ({ label, onActivate: () => applyEdit(change), ...properties });
  const buildStepItem = (label, stepMs) =>
    buildItem(t(label), () => (deviceStorage.stepMs = stepMs), { disabled: !stepMs, repeatable: true });
  const buildAccessItem = (label, accessMethod) =>
    buildItem(t(label), () => setAccessMethod(isSettingEnabled(accessMethod) ? null : accessMethod), {
      pressed: isSettingEnabled(accessMethod),
      directOnly: true,
    });
  const buildLayoutItem = (label, layout) =>
    buildItem(t(label), () => (deviceStorage.keys = layout), { pressed: (deviceStorage.keys ?? "all") === layout });
  const buildLanguageItem = ({ code, name }) =>
    buildItem(name, () => setLanguage((deviceStorage.language = code)), { pressed: code === language.code });
  const previewNextVoice = () => {
    selectNextVoice();
    speakText(t("This is my voice."));
  };

  const stepMs = getStepMs();
  const slowerStepMs = STEP_OPTIONS_MS.find((optionMs) => optionMs > stepMs);
  const fasterStepMs = STEP_OPTIONS_MS.filter((optionMs) => optionMs < stepMs).pop();
  const availableLanguages = LANGUAGES.filter(({ code }) => installedLanguageCodes.includes(code));
  return [
    [
      buildStepItem("Slower", slowerStepMs),
      { label: `${(stepMs / 1000).toLocaleString(language.code, { minimumFractionDigits: 1 })} s` },
      buildStepItem("Faster", fasterStepMs),
    ],
    [buildAccessItem("Scan", "scanning"), buildAccessItem("Dwell", "dwell")],
    [buildLayoutItem("All keys", "all"), buildLayoutItem("Few keys", "few")],
    [
      { label: t("Voice"), onActivate: previewNextVoice, keepsHighlight: true },
      { label: getVoiceName() ?? t("This device has no voice.") },
    ],
    ...(availableLanguages.length > 1 ? [availableLanguages.map(buildLanguageItem)] : []),
  ];
}
