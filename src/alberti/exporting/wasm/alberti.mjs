// An Alberti model in a browser, in Node, or wherever WebAssembly runs.
//
//     const model = await load(bytesOfModel, bytesOfWasm);
//     model.predict(["a fine film"], { topK: 3 });

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const TEXT_FIELDS = 4; // of alberti_text: the address and the size of a text, and of its pair
const MOST_BYTES_PER_UNIT = 3; // of UTF-8, for one unit of UTF-16

/** Takes the bytes of model.alberti and alberti.wasm, as ArrayBuffers or Uint8Arrays. */
export async function load(model, wasm) {
  const instance = await WebAssembly.instantiate(await WebAssembly.compile(wasm));
  return new Model(instance.exports, model instanceof Uint8Array ? model : new Uint8Array(model));
}

// Each model has a memory of its own, which is collected with it.
class Model {
  #wasm;
  #model;

  constructor(wasm, bytes) {
    this.#wasm = wasm;
    const address = this.#checked(wasm.allocate(bytes.length));
    this.#memory.set(bytes, address);
    this.#model = this.#checked(wasm.load(address, bytes.length));
    wasm.release(address);
    /** The number of texts in each input: 1, 2, or 0 if either will do. */
    this.texts = wasm.texts(this.#model);
    this.labels = [];
    for (let index = 0; wasm.label(this.#model, index); index++) {
      this.labels.push(this.#string(wasm.label(this.#model, index) >>> 0));
    }
  }

  /** An answer for each input, which is a text or an array of two. Offsets count code points. */
  predict(inputs, options) {
    return this.predictJson(inputs, options).map((line) => JSON.parse(line));
  }

  /** As `predict`, with each answer as the line that `alberti predict --json` prints. */
  predictJson(inputs, { topK, minScore, ...unknown } = {}) {
    if (Object.keys(unknown).length) throw new TypeError("The options are topK and minScore.");
    if (topK != null && !(Number.isInteger(topK) && topK > 0)) {
      throw new RangeError("topK must be a whole number from 1.");
    }
    if (minScore != null && !(minScore >= 0 && minScore <= 1)) {
      throw new RangeError("minScore must be from 0 to 1.");
    }
    const rows = Array.from(typeof inputs === "string" ? [inputs] : inputs, textsOf);
    const texts = this.#write(rows);
    try {
      const options = [Math.min(topK ?? 0, 2 ** 31 - 1), minScore ?? NaN];
      const lines = this.#checked(this.#wasm.predict(this.#model, texts, rows.length, ...options));
      const found = this.#string(lines).split("\n").slice(0, -1);
      this.#wasm.release(lines);
      return found;
    } finally {
      this.#wasm.release(texts);
    }
  }

  // Writes an array of alberti_text and then the texts themselves, and returns their address.
  #write(rows) {
    const header = 4 * TEXT_FIELDS * rows.length;
    let size = header;
    for (const row of rows) for (const text of row) size += MOST_BYTES_PER_UNIT * text.length;
    const address = this.#checked(this.#wasm.allocate(Math.min(size, 2 ** 32 - 1)));
    const memory = this.#memory;
    const fields = new Uint32Array(memory.buffer, address, TEXT_FIELDS * rows.length);
    let next = address + header;
    rows.forEach((row, number) => {
      row.forEach((text, side) => {
        const { written } = encoder.encodeInto(text, memory.subarray(next, address + size));
        fields.set([next, written], TEXT_FIELDS * number + 2 * side);
        next += written;
      });
    });
    return address;
  }

  // Growing the memory invalidates every view of it, so none is kept.
  get #memory() {
    return new Uint8Array(this.#wasm.memory.buffer);
  }

  #string(address) {
    const memory = this.#memory;
    return decoder.decode(memory.subarray(address, memory.indexOf(0, address)));
  }

  // A null address means a failure. WebAssembly returns signed numbers, so others are made unsigned.
  #checked(address) {
    if (!address) throw new Error(this.#string(this.#wasm.error()));
    return address >>> 0;
  }
}

function textsOf(input) {
  if (typeof input === "string") return [input];
  if (Array.isArray(input) && input.length === 2 && input.every((t) => typeof t === "string")) {
    return input;
  }
  throw new TypeError("Each input must be a string, or an array of two strings.");
}
