// Recognizes the files that users bring in place of an ONNX model, to say what each is and what to do with it.

const FROM_PYTORCH = "load it in PyTorch, and export the model with torch.onnx.export";
const FROM_KERAS = 'load it in Keras, and save it with model.export("model.onnx", format="onnx")';
const FROM_PICKLE =
  "load it in Python, and export it with skl2onnx.to_onnx or torch.onnx.export, or save a booster with its own save_model";
const withTf2onnx = (source: string): string =>
  `convert it with python -m tf2onnx.convert ${source} --output model.onnx`;

/** A pattern over the file's two ends, with one character for each byte; what the file is; what to do. */
const FORMATS: readonly (readonly [string, string, string])[] = [
  ["^.{4}ORTM", "in ONNX Runtime's .ort format", "give the .onnx file that it was converted from"],
  ["^.{4}TFL3", "a TensorFlow Lite model", withTf2onnx("--tflite FILE")],
  ["^.{4}ET\\d\\d", "an ExecuTorch program", "export the original model with torch.onnx.export"],
  [
    "^PK\x03\x04.*policy\\.pth",
    "a Stable-Baselines3 archive",
    "export its deterministic policy with torch.onnx.export",
  ],
  [
    "^PK\x03\x04.*(data\\.pkl|archive_format|serialized_exported_program)",
    "a PyTorch file (.pt, .pth or .pt2)",
    FROM_PYTORCH,
  ],
  ["^PK\x03\x04.*model\\.weights\\.", "a Keras model", FROM_KERAS],
  ["^PK\x03\x04.*schema\\.json", "a skops file", "load it in Python, and export it with skl2onnx.to_onnx"],
  ["^PK\x03\x04", "a zip archive", "unpack it, and give the model inside"],
  ["^\x89HDF\r\n", "an HDF5 file, such as Keras saves", FROM_KERAS],
  ["^\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", "a PyTorch file (.pt or .pth)", FROM_PYTORCH],
  ["^(\x80[\x02-\x05]|ccopy_reg\n)", "a Python pickle or joblib file", FROM_PICKLE],
  [
    "^(\x1f\x8b|x[\x01^\x9c\xda]|BZh|\xfd7zXZ|\x04\x22\x4d\x18|\\(\xb5/\xfd|\\]\0\0)",
    "compressed",
    `unpack it; if joblib wrote it, ${FROM_PICKLE}`,
  ],
  [
    '^.{4}\0{4}\\{\\s*"',
    "a safetensors file, which holds weights but no model",
    "load them into the model, and export that with torch.onnx.export",
  ],
  ["^GGUF", "a GGUF file", "export the original model to ONNX"],
  ["^\x93NUMPY", "a NumPy array", "give the model's file"],
  [
    "^\x08[\x01-\x09]\x12.{1,5}\n.\n.[ -~]+\x1a.[\n\x12\x1a]",
    "a Core ML model",
    "give the original library's own file, such as CatBoost's .cbm, or export to ONNX",
  ],
  [
    "^### +Model data\nclass catboost_model|^#include .*struct CatboostModel",
    "CatBoost's export as source code",
    'save the model with save_model("model.cbm")',
  ],
  ["^\x08\x01\x12", "a TensorFlow SavedModel", withTf2onnx("--saved-model FOLDER")],
  [
    "^\n.{1,4}\n.*\x12(\x0bPlaceholder|\x05Const)",
    "a TensorFlow graph",
    withTf2onnx("--graphdef FILE --inputs X:0 --outputs Y:0"),
  ],
  ["^version https://git-lfs", "a Git LFS pointer", "fetch the model itself with git lfs pull"],
  ["^\\s*<.*<PMML|^\\s*<PMML", "a PMML document", "export the original model to ONNX"],
  ["^\\s*<(!DOCTYPE html|!doctype html|html)", "a web page", "download the model's raw file"],
];

/** A zip archive lists its members at its end. */
const END_BYTES = 4096;

/** The refusal of a file that is in some other known format. */
export function otherFormat(file: Uint8Array): string | undefined {
  const ends = String.fromCharCode(...file.subarray(0, END_BYTES), ...file.subarray(-END_BYTES));
  const found = FORMATS.find(([pattern]) => new RegExp(pattern, "s").test(ends));
  return found && `the file is ${found[1]}, not an ONNX model; ${found[2]}`;
}
