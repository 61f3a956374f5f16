// @ts-check

import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { constants } from "node:os";

const WINDOWS = process.platform === "win32";

/** @type {NodeJS.Signals[]} */
const SIGNALS = WINDOWS ? ["SIGINT", "SIGBREAK"] : ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2"];

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(`error: ${message}`);
  process.exit(2);
}

/** @param {string} name */
function locate(name) {
  const platform = `acp-conformance-${process.platform}-${process.arch}`;
  try {
    return createRequire(import.meta.url).resolve(`${platform}/bin/${name}${WINDOWS ? ".exe" : ""}`);
  } catch {
    return fail(`the package ${platform}, which holds ${name}, is missing; install it beside acp-conformance`);
  }
}

/**
 * Runs a program of this platform's package in this process's stead: with its arguments, streams
 * and signals, and to the same end.
 * @param {string} name
 */
export function launch(name) {
  // The listeners come first, or an early signal would leave the program behind. Windows sends a
  // console's signals to the program too, and `kill` would end it before it has cleaned up.
  for (const signal of SIGNALS) process.on(signal, () => WINDOWS || program.kill(signal));
  const program = spawn(locate(name), process.argv.slice(2), { stdio: "inherit" });
  program.on("error", (error) => fail(`cannot start ${name}: ${error.message}`));
  program.on("exit", (status, signal) => {
    if (signal) {
      process.removeAllListeners(signal);
      process.kill(process.pid, signal);
    }
    // Node.js ignores SIGPIPE, so that one is reported as a shell would.
    process.exit(signal ? 128 + constants.signals[signal] : status);
  });
}
