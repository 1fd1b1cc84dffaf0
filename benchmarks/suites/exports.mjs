// The JavaScript half of exports.py: node exports.mjs WASM_FOLDER ONNX_FOLDER PACKAGES
// Each line of stdin is [runtime, texts, batch size], and gets back the labels.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const [wasmFolder, onnxFolder, packages] = process.argv.slice(2);
const require = createRequire(join(packages, "package.json"));
const { load } = await import(pathToFileURL(join(wasmFolder, "alberti.mjs")));
const model = await load(...["model.alberti", "alberti.wasm"].map((n) => readFileSync(join(wasmFolder, n))));

const { pipeline } = require("@huggingface/transformers");
const options = { subfolder: "", local_files_only: true, session_options: { intraOpNumThreads: 1 } };
const native = await pipeline("text-classification", onnxFolder, options);

// In Node, transformers.js takes ONNX Runtime's native build. This one has the browser's session.
const ort = require("onnxruntime-web");
ort.env.wasm.numThreads = 1;
const inWasm = await pipeline("text-classification", onnxFolder, options);
const session = await ort.InferenceSession.create(readFileSync(join(onnxFolder, "model.onnx")));
const { Tensor } = require("onnxruntime-node");
inWasm.model.sessions.model.run = async (inputs) => {
  const { logits } = await session.run(inputs);
  return { logits: new Tensor(logits.type, logits.data, logits.dims) };
};

const runtimes = {
  alberti: (texts) => model.predict(texts),
  "transformers.js, native": native,
  "transformers.js, wasm": inWasm,
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, texts, size] = JSON.parse(line);
  const answers = [];
  for (let start = 0; start < texts.length; start += size) {
    answers.push(...(await runtimes[name](texts.slice(start, start + size))));
  }
  console.log(JSON.stringify(answers.map(({ label }) => label)));
}
