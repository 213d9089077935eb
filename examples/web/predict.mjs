// Scores rows in onnxruntime-web:  node predict.mjs credit.onnx '{"Age": [30], "Home": ["rent"], ...}'
import { readFile } from "node:fs/promises";
import * as ort from "onnxruntime-web";

const [path, json] = process.argv.slice(2);
const session = await ort.InferenceSession.create(await readFile(path));
const columns = JSON.parse(json);

const feeds = {};
for (const { name, type, shape } of session.inputMetadata) {
  const gap = type === "string" ? "nan" : NaN; // `onnxctx inspect` shows the model's spelling for missing text
  const values = columns[name].flat().map((value) => (type === "int64" ? BigInt(value) : (value ?? gap)));
  feeds[name] = new ort.Tensor(type, values, [columns[name].length, ...shape.slice(1)]);
}

const answers = await session.run(feeds);
const plain = (tensor) => Array.from(tensor.data, (value) => (typeof value === "bigint" ? Number(value) : value));
console.log(JSON.stringify(Object.fromEntries(Object.entries(answers).map(([name, tensor]) => [name, plain(tensor)]))));
