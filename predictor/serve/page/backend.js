// The client for the native HTTP API. If the server needs a token, the URL supplies it once: /#token=SECRET.

import { t } from "./languages.js";
import { deviceStorage, tabStorage } from "./storage.js";

const REQUEST_TIMEOUT_MS = 5000; // three times the backend's default deadline
const MAX_KEEPALIVE_CHARACTERS = 16_000; // browsers reject keepalive request bodies of more than 64 KiB

const PRINTABLE_ESCAPE_PATTERN = /%(2[1-9A-F]|[3-6][0-9A-F]|7[0-9A-E])/gi;
const BROWSER_ESCAPE_PATTERN = /%(22|3C|3E|60)/g; // a browser percent-encodes " < > and ` in a fragment

// The English label for each error code that the page translates. Any other error shows its own message.
const ERROR_LABELS = {
  backend_unavailable: "The predictor is not answering.",
  token_missing: "Add #token=… to this page's address.",
  token_rejected: "The token is wrong.",
};

// A failed request. `code` is a stable identifier of the cause, from the page or from the backend's response.
class BackendError extends Error {
  constructor(message, code) {
    super(message);
    this.code = code;
  }
}

// The backend did not process the request, so it is safe to retry. `code` is a key of ERROR_LABELS.
export class UnavailableError extends BackendError {
  constructor(code) {
    super(ERROR_LABELS[code], code);
  }
}

// Return the text to show for `error`: the translated label for its code if there is one, or else its message.
export function formatError({ code, message }) {
  return Object.hasOwn(ERROR_LABELS, code) ? t(ERROR_LABELS[code]) : message;
}

const urlToken = location.hash.match(/^#token=(.+)/)?.[1];
if (urlToken) {
  deviceStorage.token = urlToken;
  history.replaceState(null, "", location.pathname + location.search); // other people can see the address bar
}
addEventListener("hashchange", () => location.reload());

// A reload reuses its session ID, so that it does not evict another client's session.
tabStorage.session ??= `page-${crypto.getRandomValues(new Uint32Array(2)).join("-")}`;

// Return the possible decodings of `token`, in which "%41" may be either a percent escape or literal text.
function listTokenDecodings(token) {
  const patterns = [PRINTABLE_ESCAPE_PATTERN, BROWSER_ESCAPE_PATTERN];
  return new Set([...patterns.map((pattern) => token.replace(pattern, decodeURIComponent)), token]);
}

// POST `body` to `method` with each decoding of the token, until one is accepted.
// Return the response, or null after a network error.
async function postWithToken(method, body, fetchOptions) {
  for (const token of listTokenDecodings(deviceStorage.token ?? "")) {
    const headers = { "Content-Type": "application/json" };
    if (token) headers.Authorization = `Bearer ${token}`;
    const response = await fetch(`/v1/${method}`, { method: "POST", headers, body, ...fetchOptions }).catch(() => null);
    if (response?.status !== 401) return response;
  }
  throw new UnavailableError(deviceStorage.token ? "token_rejected" : "token_missing");
}

// Call the API's `method` with `fields`, and return the parsed response body.
// A `keepalive` request outlives the page. It has no timeout, because an aborted request might still take effect.
export async function callBackend(method, fields = {}, { keepalive = false } = {}) {
  const body = JSON.stringify({ session: tabStorage.session, ...fields });
  const abortController = new AbortController();
  const timer = setTimeout(() => abortController.abort(), REQUEST_TIMEOUT_MS);
  try {
    const response = await postWithToken(
      method,
      body,
      keepalive ? { keepalive: body.length < MAX_KEEPALIVE_CHARACTERS } : { signal: abortController.signal },
    );
    const result = await response?.json().catch(() => null); // a proxy returns HTML when the backend is down
    if (!result || response.status > 500) throw new UnavailableError("backend_unavailable");
    if (!response.ok) throw new BackendError(result.error, result.code);
    return result;
  } finally {
    clearTimeout(timer);
  }
}
