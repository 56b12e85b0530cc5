export { createModel, type NewModelOptions } from "./new-model.ts";
export type { FitOptions, OptimizerOptions, Selection, TrainerOptions } from "./options.ts";
export { describeParameters, type ParameterInfo, readParameters, writeParameters } from "./parameters.ts";
export type { RowLayout, Rows } from "./rows.ts";
export { Diverged, type Run } from "./run.ts";
export { type Split, type SplitOptions, splitByTime } from "./split.ts";
export { type Progress, type Trained, type TrainOptions, train } from "./train.ts";
export { createTrainer, type Evaluation, type Fitted, type Trainer } from "./trainer.ts";
