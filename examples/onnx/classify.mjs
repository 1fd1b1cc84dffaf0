// Classify texts with a folder from `alberti export`: node classify.mjs FOLDER TEXT...
// In a browser, fetch the same files in place of reading them.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import * as ort from "onnxruntime-web";

const [folder, ...texts] = process.argv.slice(2);
const json = async (name) => JSON.parse(await readFile(join(folder, name), "utf8"));
const tokenizer = new Tokenizer(await json("tokenizer.json"), await json("tokenizer_config.json"));
const { labels, temperature, max_length } = await json("task.json");

ort.env.wasm.numThreads = 1;
const session = await ort.InferenceSession.create(await readFile(join(folder, "model.onnx")));
const row = (values) => new ort.Tensor("int64", BigInt64Array.from(values, BigInt), [1, values.length]);

for (const text of texts) {
  const { ids } = tokenizer.encode(text);
  if (ids.length > max_length) throw new Error(`A text has over ${max_length} tokens. Split it.`);
  const { logits, given } = await session.run({
    input_ids: row(ids),
    attention_mask: row(ids.map(() => 1)),
    token_type_ids: row(ids.map(() => 0)),
  });
  const best = Math.max(...logits.data);
  const total = logits.data.reduce((sum, x) => sum + Math.exp((x - best) / temperature), 0);
  const index = logits.data.indexOf(best);
  const abstains = given && !given.data[index]; // Only a calibrated model's graph has `given`.
  console.log(JSON.stringify({ label: abstains ? null : labels[index], score: 1 / total }));
}
