// Reads a text a line, and prints an answer a line in JSON: node example.mjs model.alberti
// If the model takes pairs, a tab parts them. A model from elsewhere, such as a reranker, does not
// say what it takes, so add --pairs for it.
import { readFile } from "node:fs/promises";
import { load } from "./alberti.mjs";

const [path, ...options] = process.argv.slice(2);
const asksForPairs = options.join() === "--pairs";

function pairOf(line) {
  const tab = line.indexOf("\t");
  if (tab < 0) throw new Error("This model takes two texts on each line. Put a tab between them.");
  return [line.slice(0, tab), line.slice(tab + 1)];
}

function answer(model, lines) {
  const texts = lines.map((line) => line.replace(/\r$/, ""));
  const answers = model.predictJson(asksForPairs || model.texts === 2 ? texts.map(pairOf) : texts);
  process.stdout.write(answers.map((line) => `${line}\n`).join(""));
}

try {
  if (!path || (options.length && !asksForPairs)) {
    throw new Error("Usage: node example.mjs model.alberti [--pairs] < texts.txt");
  }
  const wasm = await readFile(new URL("alberti.wasm", import.meta.url));
  const model = await load(await readFile(path), wasm);
  let unfinished = "";
  for await (const chunk of process.stdin.setEncoding("utf8")) {
    const lines = chunk.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    answer(model, lines);
  }
  if (unfinished) answer(model, [unfinished]);
} catch (error) {
  console.error(error.message);
  process.exitCode = 2;
}
