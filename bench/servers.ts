/** One backend's servers, in a process of their own so that they do not share an event loop with the contenders. */
import { on, once } from "node:events";
import { join } from "node:path";
import { forkModule } from "../dev/process.ts";
import type { Variables } from "../dev/reachable.ts";
import type { Answer, Control } from "./server-process.ts";

export interface Servers {
  description: string;
  variables: Variables;
  ask<Name extends keyof Control>(name: Name, ...args: Parameters<Control[Name]>): ReturnType<Control[Name]>;
  stop(): Promise<void>;
}

export async function startServers(backend: string, faster: boolean): Promise<Servers> {
  // SIGKILL would leave its servers running.
  const child = forkModule(join(import.meta.dirname, "server-process.ts"), { backend, faster }, "SIGINT");
  const exited = once(child, "exit");
  let asked = 0;

  async function answerTo(id: number): Promise<unknown> {
    const answers = on(child, "message", { close: ["disconnect"] }) as AsyncIterable<[Answer]>;
    for await (const [answer] of child.connected ? answers : []) {
      if (answer.id !== id) continue;
      if (answer.error) throw new Error(answer.error);
      return answer.value;
    }
    throw new Error(`The ${backend} servers have stopped`);
  }

  const ask = ((name: string, ...args: unknown[]) => {
    child.send({ id: ++asked, name, args }, () => {});
    return answerTo(asked);
  }) as Servers["ask"];

  await answerTo(0);
  return {
    ...(await ask("describe")),
    ask,
    async stop() {
      if (child.connected) child.disconnect();
      await exited;
    },
  };
}
