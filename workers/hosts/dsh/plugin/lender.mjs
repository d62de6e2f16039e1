import { randomUUID } from 'node:crypto'
import { KIND, tokensOf } from './messages.mjs'

const CALL_MS = 120_000

export const pause = (ms) => new Promise((done) => setTimeout(done, ms).unref())
// Node may collect an `AbortSignal.timeout` that only `AbortSignal.any` refers to, and then it never fires.
export const expiring = (ms) => {
  const controller = new AbortController()
  setTimeout(() => controller.abort(), ms).unref()
  return controller.signal
}

/** Runs the worker's prompts on DSH's model, beside the user's turns. */
export class Lender {
  #ctx
  #exit = new AbortController()
  #lending = new Map()

  constructor(ctx) {
    this.#ctx = ctx
  }

  /** An unfinished call would hold DSH open. The hook gives the loan back once its input ends. */
  close() {
    this.#exit.abort()
  }

  /** Takes loans for this model, one at a time, until none is left. */
  async lend(model, ask) {
    const route = JSON.stringify(model)
    const busy = this.#lending.has(route)
    this.#lending.set(route, busy)
    if (busy) return
    try {
      while (!this.#exit.signal.aborted) {
        const reply = await ask({ op: 'borrow', ...model })
        if (reply.loan) {
          const { end } = await this.serve(reply, model, ask, () => expiring(CALL_MS))
          if (end !== 'done' && end !== 'cut' && end !== 'error') return
        } else if (reply.again !== undefined) await pause(reply.again * 1000)
        // A turn that ended meanwhile found this loop running.
        else if (this.#lending.get(route)) this.#lending.set(route, false)
        else return
      }
    } finally {
      this.#lending.delete(route)
    }
  }

  /** Answers a loan and those that follow from it. Returns the last reply, and how the last call ended. */
  async serve(reply, model, ask, deadline) {
    let answer
    while (reply.loan) {
      answer = await this.#call(reply.loan, model, deadline())
      if (this.#exit.signal.aborted) return { reply: { cancelled: true } }
      reply = await ask({ op: 'repay', loan: reply.loan.id, answer })
    }
    return { reply, end: answer?.end }
  }

  async #call({ system, text, maxTokens }, model, deadline) {
    const signal = AbortSignal.any([deadline, this.#exit.signal])
    const answer = { text: '', end: 'error' }
    const llm = this.#ctx.get('llm')
    if (!llm || signal.aborted) return { end: 'unavailable' }
    const messages = [{ id: randomUUID(), role: 'user', content: [{ type: 'text', text }], source: { kind: KIND } }]
    let failure
    try {
      for await (const chunk of llm.stream({ ...model, system, messages, maxTokens, reasoningEffort: 'off', signal })) {
        if (chunk.type === 'text-delta') answer.text += chunk.text
        if (chunk.type === 'usage') answer.tokens = tokensOf(chunk.usage)
        if (chunk.type !== 'finish') continue
        answer.end = { stop: 'done', 'max-tokens': 'cut', aborted: 'aborted' }[chunk.reason.kind] ?? 'error'
        failure = chunk.reason.failure
      }
    } catch (error) {
      failure = error
    }
    if (signal.aborted && answer.end === 'error') answer.end = 'aborted'
    return failure?.code === 'NO_ADAPTER' ? { end: 'unavailable' } : answer
  }
}
