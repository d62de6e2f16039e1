import { randomUUID } from 'node:crypto'
import { KIND, tokensOf } from './messages.mjs'

// DSH's failure codes, as the worker's causes. Any other is taken for a fault of the server.
const CAUSES = {
  AUTH: 'key', MISSING_CREDENTIAL: 'key', INVALID_CREDENTIAL: 'key', QUOTA: 'balance', RATE_LIMIT: 'rate',
  TIMEOUT: 'timeout', TRANSPORT: 'connection', UNKNOWN_MODEL: 'model', HTTP_402: 'balance', HTTP_404: 'model',
  CONTEXT_WINDOW_EXCEEDED: 'context', INVALID_REQUEST: 'refused', HTTP_422: 'refused', HTTP_451: 'refused',
}

export const pause = (ms) => new Promise((done) => setTimeout(done, ms).unref())
// Node may collect an `AbortSignal.timeout` that only `AbortSignal.any` refers to, and then it never fires.
export const expiring = (ms) => {
  const controller = new AbortController()
  setTimeout(() => controller.abort(), ms).unref()
  return controller.signal
}

/** Runs the worker's prompts on DSH's model, beside the user's turns. */
export class ModelCaller {
  #ctx
  #exit = new AbortController()
  #serving = new Map()
  #wake = new Map()

  constructor(ctx) {
    this.#ctx = ctx
  }

  /** An unfinished call would hold DSH open. The hook gives the request back once its input ends. */
  close() {
    this.#exit.abort()
  }

  /** Answers this model's requests, one at a time, until none is left. */
  async answerRequests(model, ask) {
    const route = JSON.stringify(model)
    const busy = this.#serving.has(route)
    this.#serving.set(route, busy)
    // A new conversation may have made waiting turns due, and a one-shot run cannot sit out the pause.
    if (busy) return this.#wake.get(route)?.()
    try {
      while (!this.#exit.signal.aborted) {
        const reply = await ask({ op: 'borrow', ...model })
        if (reply.loan) {
          const { answer } = await this.serve(reply, model, ask)
          // After an outage the worker says how long to wait. Without a cause, DSH itself is not ready.
          if (!answer || answer.end === 'aborted' || (answer.end === 'unavailable' && !answer.cause)) return
        } else if (reply.again !== undefined) await this.#rest(route, reply.again * 1000)
        // A turn that ended meanwhile found this loop running.
        else if (this.#serving.get(route)) this.#serving.set(route, false)
        else return
      }
    } finally {
      this.#serving.delete(route)
    }
  }

  /** Answers a request and those that follow from it, within `deadline()` if given. Returns the last reply and answer. */
  async serve(reply, model, ask, deadline) {
    let answer
    while (reply.loan) {
      answer = await this.#call(reply.loan, model, deadline?.())
      if (this.#exit.signal.aborted) return { reply: { cancelled: true } }
      reply = await ask({ op: 'repay', loan: reply.loan.id, answer })
    }
    return { reply, answer }
  }

  /** Pauses until the time is up or `answerRequests` is called again. */
  async #rest(route, ms) {
    if (!this.#serving.get(route)) await Promise.race([pause(ms), new Promise((done) => this.#wake.set(route, done))])
    this.#serving.set(route, false)
  }

  async #call(request, model, deadline) {
    const signal = AbortSignal.any([deadline ?? expiring(request.seconds * 1000), this.#exit.signal])
    const llm = this.#ctx.get('llm')
    if (!llm || signal.aborted) return { end: 'unavailable' }
    let result = await stream(llm, request, { ...model, reasoningEffort: 'off', signal })
    // DSH sends nothing to a model that declares no such level, and a hand-declared one has none.
    if (result.failure?.code === 'UNSUPPORTED_REASONING_EFFORT') result = await stream(llm, request, { ...model, signal })
    const { failure, ...answer } = result
    if (answer.end === 'done' || answer.end === 'cut') return answer
    if (signal.aborted) return deadline ? { ...answer, end: 'aborted' } : { end: 'unavailable', cause: 'timeout' }
    return failed(answer, failure ?? {})
  }
}

async function stream(llm, { system, text, maxTokens }, options) {
  const messages = [{ id: randomUUID(), role: 'user', content: [{ type: 'text', text }], source: { kind: KIND } }]
  const result = { text: '', end: 'error' }
  try {
    for await (const chunk of llm.stream({ ...options, system, messages, maxTokens })) {
      if (chunk.type === 'text-delta') result.text += chunk.text
      if (chunk.type === 'usage') result.tokens = tokensOf(chunk.usage)
      if (chunk.type !== 'finish') continue
      result.end = { stop: 'done', 'tool-calls': 'done', 'max-tokens': 'cut' }[chunk.reason.kind] ?? 'error'
      result.failure = chunk.reason.failure
    }
  } catch (error) {
    result.failure = error?.failure ?? error
  }
  return result
}

function failed(answer, { code, message, providerRetryAfterMs }) {
  if (code === 'NO_ADAPTER') return { end: 'unavailable' }
  if (code === 'ABORTED') return { ...answer, end: 'aborted' }
  if (code === 'EMPTY_RESPONSE') return { ...answer, end: 'done' }
  // For a custom provider DSH guesses the code from the message, which starts with the status.
  const cause = CAUSES[`HTTP_${/^\d{3}\b/.exec(message)}`] ?? CAUSES[code] ?? 'server'
  if (cause === 'refused' || cause === 'context') return { end: 'error', cause }
  return { end: 'unavailable', cause, retryAfter: (providerRetryAfterMs ?? 0) / 1000 }
}
