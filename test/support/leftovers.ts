/** Vitest ends a test file's process by a signal, and runs no `afterAll` if a filter has skipped all its tests. */
import { removeLeftovers } from "../../dev/process.ts";

process.once("SIGTERM", (signal) => {
  removeLeftovers();
  process.kill(process.pid, signal);
});
