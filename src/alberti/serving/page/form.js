// The form: which fields the model takes, and one run at a time.

const $ = (id) => document.getElementById(id);
const PAIR_LABELS = /entail|contradict|duplicate|paraphrase|equivalent|relevant/i;
const SHOWN_LABELS = 10;

let model = null; // what the server last said of itself
let running = new AbortController();
let released = Promise.resolve(); // settled unless a mouse button or a finger is down

const key = () => $("key").value.trim();
const isBlank = (text) => /^[\s\p{Cf}]*$/u.test(text);
const passes = () => `${model.passes} ${model.passes === 1 ? "pass" : "passes"}`;
const asksQuestion = () => ["span", "choice"].includes(model.head);
// A model from elsewhere does not say whether it was trained on single texts or on pairs.
const mayTakePairs = () => model.texts === null && model.head === "sequence";

// Whether the second text is "required", "optional" or "absent".
function secondText() {
  if (mayTakePairs()) return $("pairs").checked ? "required" : "absent";
  if (model.texts === 2 || model.head === "span") return "required";
  return model.texts === 1 ? "absent" : "optional";
}

function layOut() {
  const second = secondText();
  $("first-name").textContent = asksQuestion() ? "Question" : model.head === "mask" ? "Text, with [MASK] for each gap" : "Text";
  $("second-name").textContent = (asksQuestion() ? "Passage" : "Second text") + (second === "optional" ? " (optional)" : "");
  $("pairs-field").hidden = !mayTakePairs();
  $("second-field").hidden = second === "absent";
  $("options-field").hidden = model.head !== "choice";
  $("explain-field").hidden = !model.explains;
}

// Returns whether this is another model than the one that the page was showing.
function adopt(info) {
  showKeyState(null);
  if (JSON.stringify(info) === JSON.stringify(model)) return false;
  const wasKnown = model !== null;
  model = info;
  document.title = `${model.model_id} · Alberti`;
  $("name").textContent = model.model_id;
  $("about").textContent = `${model.task} · ${model.model_dtype} · ${passes()} · served by Alberti`;
  $("pairs").checked = "reranker" in model.model_type || model.labels.some((label) => PAIR_LABELS.test(label));
  layOut();
  return wasKnown;
}

function showKeyState(refusal) {
  const isWrong = Boolean(refusal && key());
  if (refusal) $("key-field").hidden = false;
  $("key").ariaInvalid = isWrong ? "true" : null;
  $("key-note").classList.toggle("error", isWrong);
  $("key-note").textContent = refusal?.message ?? "";
}

async function describe() {
  const asked = key();
  try {
    const [info] = await ask("info", { key: asked });
    // Pressing Run ends the editing of the key. New fields now would move it from under the pointer.
    await released;
    adopt(info);
  } catch (error) {
    await released;
    if (error instanceof KeyRefused && asked === key()) showKeyState(error);
    if (!model) $("about").textContent = error instanceof KeyRefused ? "This server needs a key." : error.message;
  }
}

// What was typed. A model answers even a blank text, and may look sure of it, so that is refused.
function typed() {
  const refuse = (id, message) => {
    $(id).ariaInvalid = "true";
    $(id).focus();
    throw new Error(message);
  };
  const first = $("first").value;
  const second = secondText() === "absent" || isBlank($("second").value) ? null : $("second").value;
  const options = model.head === "choice" ? $("options").value.split("\n").filter((line) => !isBlank(line)) : [];
  if (isBlank(first)) refuse("first", asksQuestion() ? "Type a question." : "Type a text.");
  if (second === null && secondText() === "required") {
    refuse("second", asksQuestion() ? "This model needs a passage too." : "This model needs a second text too.");
  }
  if (model.head === "choice" && options.length < 2) refuse("options", "Give at least two options, one a line.");
  if (options.length > model.max_options) refuse("options", `Give at most ${model.max_options} options.`);
  // The server reads a question again with each option.
  const parts = [first, second ?? "", ...options.flatMap((option) => [first, option])];
  const length = parts.reduce((sum, part) => sum + Array.from(part).length, 0);
  if (length > model.max_characters) {
    const [found, most] = [length, model.max_characters].map((count) => count.toLocaleString("en"));
    refuse(second?.length > first.length ? "second" : "first", `This comes to ${found} characters, and the server takes ${most}. Shorten it.`);
  }
  return { first, second, options };
}

function requestBody({ first, second, options }) {
  let input = second === null ? first : [first, second];
  if (asksQuestion()) {
    input = { question: first, context: second ?? undefined, options: model.head === "choice" ? options : undefined };
  }
  const explain = (model.explains && $("explain").checked) || undefined;
  const top_k = model.ignores.includes("top_k") ? undefined : options.length || SHOWN_LABELS;
  return JSON.stringify({ inputs: [input], top_k, explain });
}

function facts(answer, headers) {
  const found = [`${headers.get("x-total-time")} ms`, `${headers.get("x-compute-tokens")} tokens`];
  if (answer.depth === 0) found.push("answered by its n-grams, before any pass");
  else found.push(answer.depth ? `left after pass ${answer.depth} of ${model.passes}` : passes());
  if (headers.get("x-truncated-inputs") !== "0") found.push("the text was truncated");
  return found.join(" · ");
}

function show(nodes, { footer = "", busy = false } = {}) {
  $("output").hidden = false;
  $("output").ariaBusy = busy ? "true" : null;
  $("result").replaceChildren(...nodes);
  $("facts").textContent = footer;
  if (busy) return;
  for (const box of $("result").querySelectorAll(".passage")) {
    const mark = box.querySelector("mark");
    if (mark) box.scrollTop = mark.offsetTop - box.clientHeight / 3;
    if (box.scrollHeight > box.clientHeight) box.tabIndex = 0;
  }
  $("output").scrollIntoView({ block: "nearest" });
}

// An answer stands only as long as the input that it answers.
function forget() {
  running.abort();
  running = new AbortController();
  $("output").hidden = $("request").hidden = true;
  $("result").replaceChildren();
  for (const field of document.querySelectorAll("textarea")) field.ariaInvalid = null;
}

async function run() {
  forget();
  const { signal } = running;
  const notices = [];
  show([note("Running…")], { busy: true });
  try {
    // The server may have been started again, with another model.
    const [info] = await ask("info", { key: key(), signal });
    signal.throwIfAborted();
    if (adopt(info)) notices.push(note("The server has changed. It now runs ", isolated(model.model_id), "."));
    const input = typed();
    const body = requestBody(input);
    $("curl").replaceChildren(...curlNodes(body, Boolean(key())));
    $("copy").textContent = "Copy";
    $("request").hidden = false;
    const [{ results: [answer] }, headers] = await ask("v1/predict", { key: key(), body, signal });
    signal.throwIfAborted();
    show([...notices, ...answerNodes(answer, input, model)], { footer: facts(answer, headers) });
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof KeyRefused) showKeyState(error);
    show([...notices, make("p", "error", error.message)]);
  }
}

// `navigator.clipboard` is missing on a page that another machine serves over plain HTTP.
function copy() {
  getSelection().selectAllChildren($("curl"));
  $("copy").textContent = document.execCommand("copy") ? "Copied" : "Ctrl+C";
}

addEventListener("pointerdown", (event) => {
  if (event.button !== 0) return;
  released = new Promise((resolve) => {
    // The click follows at once, and the timer lets it go first.
    for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => setTimeout(resolve), { once: true });
  });
});
$("form").addEventListener("submit", (event) => {
  event.preventDefault();
  run();
});
$("form").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("form").requestSubmit();
});
$("form").addEventListener("input", (event) => (event.target === $("explain") && !$("request").hidden ? run() : forget()));
$("key").addEventListener("input", () => showKeyState(null));
$("pairs").addEventListener("change", layOut);
$("key").addEventListener("change", describe);
$("copy").addEventListener("click", copy);
describe();
