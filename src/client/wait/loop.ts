/** From the first request for a key to a grant, a result or the end of the wait. */
import type { Busy } from "../../store/contract.ts";
import { parseDuration } from "../../store/duration.ts";
import { SHARED } from "../../store/limits.ts";
import type { Client } from "../client.ts";
import type { Plan } from "../options.ts";
import type { Clock } from "../runtime.ts";
import { learn, type Pause, pace, type Tempo } from "./pacing.ts";
import { startPolls } from "./polls.ts";
import { handedOver, mayProbe, probe } from "./shortcuts.ts";
import type { Grant, Turn } from "./turn.ts";
import { listenForWakeUps } from "./wake-ups.ts";

/** A caller that a queue has no room for is one of any number, so it takes each place ahead for this many turns. */
const SHUT_OUT_TURNS = 4;

/** Polls; and while the key is busy, pauses and polls again, unless the turn came during the pause. */
export async function waitInQueue(client: Client, plan: Plan, waited: Clock): Promise<Turn> {
  const { key, signal } = plan;
  const patience = (): number => Math.ceil(plan.waitMs - waited());
  const polls = startPolls(client, plan, patience);
  const wakeUps = listenForWakeUps(client, plan);
  let tempo: Tempo | undefined;

  function choosePause(busy: Busy, attempt: number, roundTripMs: number): Pause {
    // A result reaches all the waiters of a `once` together, so each is next in line.
    const place = plan.request.space === "once" ? { ...busy, position: 1 } : busy;
    const watching = wakeUps.follow(place, patience());
    // A semaphore moves up by all its permits in the time of one hold, so that many places make one turn.
    const { limit } = plan.request;
    const turns = Math.ceil(place.position / (limit < SHARED ? limit : 1));
    const position = plan.queue && !busy.ticket ? busy.position * SHUT_OUT_TURNS : turns;
    const seen = { ...place, position, roundTripMs, elapsed: waited(), watching };
    if (plan.backoff) {
      const gap = plan.backoff({ attempt, position: busy.position, elapsed: seen.elapsed });
      return { gapMs: parseDuration("backoff", gap, 0, Infinity, key) };
    }
    tempo = learn(tempo, seen);
    return pace(tempo, seen, client.runtime.random());
  }

  async function pause({ ticket }: Busy, { gapMs, probes }: Pause, sincePoll: Clock): Promise<Grant | undefined> {
    if (ticket && probes && mayProbe(plan) && probes.count * probes.everyMs < patience()) {
      return probe(client, plan, ticket.fence, probes);
    }
    const wakeUp = await wakeUps.sleep(Math.min(gapMs, patience()), polls.decided);
    return ticket && handedOver(plan, ticket.fence, wakeUp, waited, sincePoll);
  }

  let turn: Turn | undefined;
  try {
    for (let attempt = 1; !turn && !signal?.aborted; attempt++) {
      const { reply, sinceSent, last } = await polls.send();
      if (reply.status !== "busy" || last || signal?.aborted) {
        turn = reply;
      } else {
        if (attempt === 1) client.emit({ type: "wait", key, position: reply.position, durationMs: waited() });
        turn = await pause(reply, choosePause(reply, attempt, sinceSent()), sinceSent);
      }
    }
  } finally {
    wakeUps.close();
    await polls.finish(turn);
  }
  signal?.throwIfAborted();
  return turn as Turn;
}
