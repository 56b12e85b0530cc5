// The formats that commands write, with their file name endings.
export interface FileFormat {
  readonly name: string;
  readonly endings: readonly string[];
  /** No other name will do. Otherwise any will that does not promise another format, such as `model.v2`. */
  readonly chosenByEnding?: boolean;
}

export const BUNDLE: FileFormat = { name: "a bundle", endings: [".ptk"] };
export const CHECKPOINT: FileFormat = { name: "a checkpoint", endings: [".ckpt"] };
export const TABLE: FileFormat = {
  name: "a table",
  endings: [".csv", ".tsv", ".txt", ".parquet", ".arrow", ".feather", ".jsonl", ".ndjson", ".npz", ".gz"],
};
export const EVENTS: FileFormat = { name: "events", endings: [".events", ".bin"] };
export const HTML: FileFormat = { name: "HTML", endings: [".html", ".htm"] };
export const JSON_LINES: FileFormat = { name: "JSON lines", endings: [".jsonl", ".ndjson", ".txt"] };
export const JSON_VALUE: FileFormat = { name: "JSON", endings: [".json", ".txt"] };
export const ONNX: FileFormat = { name: "ONNX", endings: [".onnx"], chosenByEnding: true };
export const SVG: FileFormat = { name: "SVG", endings: [".svg"] };

const ENDINGS_BY_KIND = {
  tables: "csv tsv tab psv parquet parq pq arrow arrows feather ipc orc avro xls xlsx xlsm ods db sqlite duckdb dbn",
  arrays: "npy npz h5 hdf hdf5 nc mat pkl pickle joblib rds msgpack",
  models: "ptk onnx ort pb pt pth pt2 safetensors gguf tflite keras ubj engine",
  text: "txt json jsonl ndjson yaml yml toml xml html htm md tex pdf doc docx pptx ipynb",
  images: "svg svgz png jpg jpeg gif webp avif bmp tif tiff eps ps",
  archives: "gz tgz zip zst zstd bz2 xz lz4 br 7z tar",
  code: "c h cc cpp hpp o a so dylib dll exe wasm js mjs cjs ts py rs v sv vhd hex mk sh",
  keys: "key pem crt creds",
};

/** The endings from which other programs conclude a file's format. */
export const FORMAT_ENDINGS: ReadonlySet<string> = new Set(
  Object.values(ENDINGS_BY_KIND).flatMap((endings) => endings.split(" ").map((ending) => `.${ending}`)),
);
