export { epsilonAfter, type Ledger, PrivacyAccountant, type PrivacyBudget } from "./accountant.ts";
export { aggregate, type Update } from "./aggregation.ts";
export { type RoundResult, runRound } from "./coordinator.ts";
export { type Ask, type RoundStep, STEPS, type Verify } from "./messages.ts";
export { Participant, type ParticipantOptions } from "./participant.ts";
export { checkSettings, SETTINGS, type Settings, type SettingsInput } from "./settings.ts";
