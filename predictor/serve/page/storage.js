// Browser storage. Typed text goes only to `tabStorage`, which the browser discards when the tab closes.
//
// The keys, and the property names of the objects stored under them, must stay compatible with earlier releases:
//
//   deviceStorage  token, private, scanning, dwell, stepMs, keys, language, voice
//   tabStorage     session, message (see message.js), conversation (see conversation.js)

export const deviceStorage = openStorage("localStorage");
export const tabStorage = openStorage("sessionStorage");

// Return `window[name]`, or an in-memory object if the browser blocks it, as it does when cookies are blocked.
function openStorage(name) {
  try {
    return window[name] ?? {};
  } catch {
    return {};
  }
}

// Store `value` as JSON under `key` in `tabStorage`.
export function saveTabState(key, value) {
  try {
    tabStorage[key] = JSON.stringify(value);
  } catch {
    delete tabStorage[key]; // the quota is exceeded, and a reload must not restore a stale value
  }
}

// Return the value that `saveTabState` stored under `key`, or null.
export function loadTabState(key) {
  return JSON.parse(tabStorage[key] ?? "null");
}
