// A JavaScript client for `predictor serve`, for browsers and Node.
// A web page's origin must be allowed: predictor serve --allow-origin http://localhost:3000

// Returns an async function (method, fields) that calls the server at `url` in a new session.
export function connect(url) {
  const session = crypto.randomUUID(); // one for each text being typed
  return async (method, fields) => {
    const response = await fetch(new URL(`/v1/${method}`, url), {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ session, ...fields }),
    });
    const body = await response.json();
    if (!response.ok) throw new Error(body.error);
    return body;
  };
}

// Returns `text` after inserting the prediction's suggestion at `index`, with its trailing space.
export function pick(text, { prefix, space_before, suggestions }, index) {
  const word = suggestions[index].text;
  const spaceAfter = /['’‘ʼ´`]$/.test(word) ? "" : " "; // a French "l'" joins the next word
  return `${text.slice(0, text.length - prefix.length)}${space_before ? " " : ""}${word}${spaceAfter}`;
}
