export { calibrateDrift, rowsToCalibrate } from "./calibrate.ts";
export type { Direction as DriftDirection } from "./cusum.ts";
export { type ColumnDrift, DriftMonitor, type DriftMonitorOptions, type DriftReport } from "./monitor.ts";
export { DRIFT_OPTIONS, DRIFT_REFERENCE, type DriftOptions, type DriftReference } from "./reference.ts";
export type { Aspect } from "./summary.ts";
