// Asking the server. Every way that this can fail ends in a sentence for the user.

const TIMEOUT_SECONDS = 60;

class KeyRefused extends Error {}

async function ask(path, { key, body, signal }) {
  const headers = { "Content-Type": "application/json" };
  // A header holds bytes, and the server reads those of a key as UTF-8.
  if (key) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;
  const clock = new AbortController();
  const timer = setTimeout(() => clock.abort(), 1000 * TIMEOUT_SECONDS);
  signal?.addEventListener("abort", () => clock.abort());
  let response, text;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", headers, body, cache: "no-store", signal: clock.signal });
    text = await response.text();
  } catch {
    throw new Error(clock.signal.aborted
      ? `The server gave no answer in ${TIMEOUT_SECONDS} seconds. Try again, or try a shorter text.`
      : "The server cannot be reached. Check that alberti serve is still running, then press Run.");
  } finally {
    clearTimeout(timer);
  }
  return [contentOf(response, text, key), response.headers];
}

function contentOf(response, text, key) {
  let content = null;
  try {
    content = JSON.parse(text);
  } catch {
    // A proxy's own pages are HTML.
  }
  if (response.ok && content) return content;
  if (!content?.error_type) {
    throw new Error(
      `The reply (HTTP ${response.status}) came from something in front of the server, such as a proxy. ` +
      "Check that alberti serve is running behind it, then press Run.");
  }
  if (response.status === 401) throw new KeyRefused(key ? "That key is wrong." : "Enter the server's key.");
  if (response.status === 413) throw new Error("This is more than the server takes at once. Try a shorter text.");
  throw new Error(content.error);
}

// Each string of the body is isolated, or right-to-left text would seem to swap places.
function curlNodes(body, needsKey) {
  const escaped = (text) => text.replaceAll("'", "'\\''");
  const start = [
    `curl '${escaped(new URL("v1/predict", location.href).href)}'`,
    "-H 'Content-Type: application/json'",
    ...(needsKey ? ['-H "Authorization: Bearer $ALBERTI_API_KEY"'] : []),
    "-d '",
  ].join(" \\\n  ");
  const parts = body.split(/"((?:[^"\\]|\\.)*)"/).map(escaped);
  return [start, ...parts.flatMap((part, index) => (index % 2 ? ['"', isolated(part), '"'] : part)), "'"];
}
