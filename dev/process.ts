import { type ChildProcess, fork, type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const LOOPBACK = "127.0.0.1";

/** For a child that must see none of this process's other variables. */
export const BARE_ENVIRONMENT = { PATH: process.env.PATH, NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE };

export interface ServerProcess {
  pid: number;
  /** Sends a signal, such as SIGSTOP or SIGCONT. */
  signal(signal: NodeJS.Signals): void;
  /** Kills the process, as a crash would, and waits until it is gone. */
  stop(): Promise<void>;
}

export interface ServerOptions extends SpawnOptions {
  /** Polled until it gives `true`. A rejection counts as "not yet". */
  ready(): Promise<boolean>;
}

const leftovers = new Set<() => void>();

/** Kills the servers that are still running, and removes the scratch folders. */
export function removeLeftovers(): void {
  for (const remove of [...leftovers].reverse()) remove();
}
process.on("exit", removeLeftovers);

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, LOOPBACK);
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** A temporary folder that goes away with `remove()`, or else when this process exits. */
export function scratchFolder(name: string): { path: string; remove(): void } {
  const path = mkdtempSync(join(tmpdir(), `edgelock-${name}-`));
  const remove = (): void => {
    leftovers.delete(remove);
    rmSync(path, { recursive: true, force: true, maxRetries: 5 });
  };
  leftovers.add(remove);
  return { path, remove };
}

export async function accepts(port: number): Promise<boolean> {
  const socket = connect(port, LOOPBACK);
  await once(socket, "connect").finally(() => socket.destroy());
  return true;
}

/** Runs a module in a Node process of its own, with a JSON argument. It is sent `farewell` when this process exits. */
export function forkModule(path: string, argument: unknown, farewell: NodeJS.Signals = "SIGKILL"): ChildProcess {
  const child = fork(path, [JSON.stringify(argument)], { execArgv: [] });
  const kill = (): void => void child.kill(farewell);
  leftovers.add(kill);
  return child.on("exit", () => leftovers.delete(kill));
}

/** Starts a server and waits until it is ready. It is killed when this process exits, if not before. */
export async function startServer(command: string, args: string[], options: ServerOptions): Promise<ServerProcess> {
  const child = spawn(command, args, { stdio: ["ignore", "pipe", "pipe"], ...options });
  await once(child, "spawn");
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream?.on("data", (chunk: Buffer) => {
      output = (output + chunk).slice(-4000);
    });
  }
  const kill = (): void => void child.kill("SIGKILL");
  leftovers.add(kill);
  const exited = once(child, "exit").then(() => leftovers.delete(kill));
  const stop = async (): Promise<void> => {
    kill();
    await exited;
  };

  const deadline = Date.now() + 90_000;
  while (!(await options.ready().catch(() => false))) {
    if (!leftovers.has(kill) || Date.now() > deadline) {
      await stop();
      throw new Error(`${command} did not start:\n${output}`);
    }
    await sleep(25);
  }
  return { pid: child.pid as number, signal: (signal) => void child.kill(signal), stop };
}
