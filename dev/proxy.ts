import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { text } from "node:stream/consumers";
import { type Gateway, startGateway } from "./gateway.ts";

/** A gateway in front of another local HTTP server, such as the Worker or a relay, to give it faults and delay. */
export function startProxy(target: string): Promise<Gateway> {
  return startGateway(async ({ method, path, headers, body, signal }) => {
    const forwarded = request(target + path, { method, headers }).on("error", () => {});
    // A store must see a dead waiter's connection close. A request that was held back still lands after its caller left.
    signal.addEventListener("abort", () => forwarded.destroy());
    const [reply] = (await once(forwarded.end(body), "response")) as [IncomingMessage];
    const answer = { status: reply.statusCode ?? 502, headers: reply.headers as Record<string, string> };
    // Passing an answer on in one piece costs this process and the caller a third of the system calls.
    const isWhole = "content-length" in answer.headers && !("content-encoding" in answer.headers);
    return { ...answer, body: isWhole ? await text(reply) : reply };
  });
}
