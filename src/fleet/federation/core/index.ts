export { BUDGET, epsilonAfter, type Ledger, PrivacyAccountant, type PrivacyBudget } from "./accountant.ts";
export { type Aggregate, aggregate, type Update } from "./aggregation.ts";
export type { Absence } from "./attendance.ts";
export { type RoundResult, runRound } from "./coordinator.ts";
export { type Ask, type RoundStep, type Sign, STEPS, type Verify } from "./messages.ts";
export { Participant, type ParticipantOptions } from "./participant.ts";
export { checkSettings, type RoundInput, SETTINGS, type Settings, type SettingsInput } from "./settings.ts";
