// An answer as elements.

const LISTED_WORDS = 3;
const LISTED_CHARACTERS = 30; // of a phrase, which in a long text may be thousands
const STEPS = { ArrowLeft: -1, ArrowRight: 1 };

// Strings become text nodes, so nothing from a user or a model is ever read as markup.
function make(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

const note = (...children) => make("p", "soft", ...children);
// A user's text keeps its own direction, and does not reorder what stands beside it.
const isolated = (text) => make("bdi", "", text);
const signed = (weight) => (weight < 0 ? "−" : "+") + Number(Math.abs(weight).toPrecision(3));
const verdict = (text) => make("p", "value", isolated(text));

function bar(name, share, figure = `${(100 * share).toFixed(1)}%`) {
  const filled = make("div", "bar");
  filled.style.width = `${100 * Math.min(1, Math.max(0, share))}%`;
  return make("div", "score", make("span", "", ...name), make("div", "track", filled), make("span", "", figure));
}

const bars = (entries, field) => entries.map((entry) => bar([isolated(entry[field])], entry.score));

function labelScores({ top }, { labels }) {
  const title = top.length < labels.length ? `The ${top.length} likeliest of ${labels.length} labels` : "Each label's score";
  return [note(title), ...bars(top, "label")];
}

// `choice` is null where the best score is under the model's threshold, or that of the best label.
function chosen(choice, { top }, model) {
  if (choice !== null) return [verdict(choice)];
  const needed = Number((100 * (model.min_score ?? model.min_scores[top[0].label])).toPrecision(6));
  return [verdict("Not sure enough to answer."), note(`The likeliest answer would need a score of ${needed}%.`)];
}

// A text in which `wrap` makes an element of each span. The spans are in order.
function passage(text, spans, wrap) {
  const characters = Array.from(text); // Offsets count characters, not UTF-16 units.
  const cut = (start, end) => characters.slice(start, end).join("");
  const node = Object.assign(make("p", "passage"), { dir: "auto" });
  let place = 0;
  for (const span of spans) {
    node.append(cut(place, span.start), wrap(cut(span.start, span.end), span));
    place = span.end;
  }
  node.append(cut(place));
  return node;
}

function marked(text, spans, tags = []) {
  return passage(text, spans, (words, { label }) => {
    const mark = make("mark", "", words, ...(label ? [isolated(label)] : []));
    const index = tags.findIndex((tag) => tag.slice(2) === label);
    mark.style.setProperty("--hue", 48 + 69 * Math.max(0, index));
    return mark;
  });
}

function weighed({ text, weight }, between = " ") {
  const characters = Array.from(text);
  const shown = characters.length > LISTED_CHARACTERS ? `${characters.slice(0, LISTED_CHARACTERS).join("")}…` : text;
  return [isolated(shown), between + signed(weight)];
}

// The words are one stop for the Tab key, and the arrow keys move among them.
function explanation(answer, input) {
  const texts = [[input.first, answer.explanation], [input.second, answer.pair_explanation ?? []]];
  const reading = Object.assign(note("For a word's weight, touch it, or Tab to the words and use ← and →."), { id: "weight" });
  const nodes = [];
  const coloured = (text, word) => {
    const node = make("span", word.weight < 0 ? "opposes" : "supports", text);
    const place = nodes.push(node) - 1;
    Object.assign(node, { tabIndex: place ? -1 : 0, role: "button" });
    node.style.setProperty("--strength", Math.sqrt(word.strength));
    node.onfocus = node.onclick = node.onpointerenter = () => reading.replaceChildren("The weight of ", ...weighed(word, " is "));
    node.onkeydown = (event) => {
      if (!(event.key in STEPS)) return;
      event.preventDefault();
      nodes[place + STEPS[event.key] * (node.matches(":dir(rtl)") ? -1 : 1)]?.focus();
    };
    return node;
  };
  const [up, down, subject] = "value" in answer ? ["raise", "lower", "value"] : ["support", "oppose", "answer"];
  const words = texts.flatMap(([, weights]) => weights).filter((word) => word.strength);
  const strongest = words.sort((a, b) => b.strength - a.strength).slice(0, LISTED_WORDS);
  const summary = answer.explanation_note ? [make("p", "", answer.explanation_note)] : [
    note("Words that ", make("span", "supports", up), " and ", make("span", "opposes", down), ` the ${subject}.`),
    note(...strongest.flatMap((word, rank) => [rank ? " · " : "Most weight: ", ...weighed(word)])),
  ];
  const passages = texts.filter(([text]) => text).map(([text, weights]) => passage(text, weights, coloured));
  return [...passages, ...(nodes.length ? [reading] : []), ...summary];
}

// A regression from `fit` keeps the units of its labels. Any other single output is a logit.
function number(answer, input, model) {
  const shown = Number(answer.value.toPrecision(5)).toString();
  if (model.labels[0] === "value" && answer.score === undefined) {
    const column = model.label_column ? ["the column “", isolated(model.label_column), "”"] : ["the labels"];
    const subject = input.second ? "pair" : "text";
    return [verdict(shown), note(`This ${subject}'s value, on the scale of `, ...column, " in the training data.")];
  }
  const score = 1 / (1 + Math.exp(-answer.value));
  return [
    bar([input.second ? "How well the two match" : "Score"], score, score.toFixed(3)),
    note(`From 0 to 1: the sigmoid of the model's output, ${shown}.`),
  ];
}

function vector(answer) {
  const start = answer.embedding.slice(0, 8).map((x) => x.toFixed(4)).join(", ");
  const nodes = [make("pre", "", `[${start}, …]`), note(`${answer.embedding.length} dimensions`)];
  if (answer.similarity === undefined) return nodes;
  return [
    bar(["Similarity"], answer.similarity, answer.similarity.toFixed(3)),
    note("The higher, the more alike. The first text's vector:"),
    ...nodes,
  ];
}

// By the field that tells each kind of answer.
const VIEWS = {
  label: (answer, input, model) => [...chosen(answer.label, answer, model), ...labelScores(answer, model)],
  value: number,
  labels: (answer, input, model) => [
    verdict(answer.labels.map((entry) => entry.label).join(", ") || "No label applies."),
    ...labelScores(answer, model),
  ],
  entities: (answer, input, model) => [
    marked(input.first, answer.entities, model.labels),
    ...answer.entities.map((entity) => bar([isolated(entity.text), " ", make("small", "", isolated(entity.label))], entity.score)),
    ...(answer.entities.length ? [] : [note("No entities.")]),
  ],
  answer: (answer, input, model) => [
    ...(answer.answer !== null ? [marked(input.second, [answer])]
      : answer.score === answer.top[0]?.score ? chosen(null, answer, model) // Else "no answer" scored best.
      : [verdict("The passage has no answer.")]),
    ...(answer.top.length ? [note(answer.answer === null ? "The closest candidates, which the model rejects" : "The best candidates")] : []),
    ...bars(answer.top.slice(0, 3), "answer"),
  ],
  index: (answer, input, model) => [...chosen(answer.text, answer, model), note("Each option's score"), ...bars(answer.top, "text")],
  masks: (answer) => answer.masks.length
    ? answer.masks.flatMap((fillers, index) => [note(`Mask ${index + 1}`), ...bars(fillers.slice(0, 5), "token")])
    : [note("Put [MASK] in the text, where a word should go.")],
  embedding: vector,
};

function answerNodes(answer, input, model) {
  const view = VIEWS[Object.keys(VIEWS).find((field) => field in answer)] ?? (() => [make("pre", "", JSON.stringify(answer))]);
  return [...view(answer, input, model), ...(answer.explanation ? explanation(answer, input) : [])];
}
