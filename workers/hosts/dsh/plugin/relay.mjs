// Turns what happens in DSH's conversations into requests to the hook, and its replies into messages and notices.
import { Approved } from './approved.mjs'
import { Conversation } from './conversation.mjs'
import { isFault } from './hook.mjs'
import { expiring, pause } from './model.mjs'
import { isSubagent, isUsers, KIND, memoryMessage, NAME, textOf } from './messages.mjs'
import { Notices } from './notices.mjs'
import { Reminders, targetOf } from './reminders.mjs'
import { callTool } from './tools.mjs'

// A one-shot run has gone by then, and starts no call that it would only abort.
const ASK_AFTER_MS = 3000
const CONTEXT_CHARS = 4000
const PROMPT_CHARS = 200_000

const ends = (text, most) => (text.length > most ? `${text.slice(0, most / 2)}\n${text.slice(-most / 2)}` : text)
const modelOf = (from) => (from?.provider && from.model ? { provider: from.provider, model: from.model } : null)
const placeOf = ({ id, header }, options) => ({ session: id, parent: header.parentSession, cwd: header.cwd, options })

/** An empty capture. If the settings keep this turn out, the hook notes that for backfill, even if the turn never ends. */
export function announce(hook, options, session, { data }) {
  if (!isSubagent(session)) hook.ask({ ...placeOf(session, options), op: 'capture', turn: data.turn, events: [] })
}

export class Relay {
  #ctx
  #options
  #hook
  #caller
  #approved
  #conversations = new WeakMap()
  #printed = new Set()
  /** By id, the user's conversations that DSH has open. */
  #open = new Map()

  constructor(ctx, options, hook, caller) {
    this.#approved = new Approved(ctx, NAME)
    this.#ctx = ctx
    this.#options = options
    this.#hook = hook
    this.#caller = caller
  }

  warm(session) {
    // Whatever is wrong, the first recall says so.
    this.#ask(session, { op: 'warm' })
  }

  async meet({ agent: { session }, signal }) {
    return this.#approved.meet(session.header.cwd, () => this.#ask(session, { op: 'abilities' }), signal)
  }

  /** The messages to append to this step. Each turn also learns which skills and guards hold. */
  async prepare(step, waited) {
    const { session } = step.agent
    const messages = this.#messages(step, waited).catch(() => [])
    if (step.step !== 1) return messages
    return this.#approved.refreshDuring(messages, session.header.cwd, () => this.#ask(session, { op: 'abilities' }))
  }

  /** Notes the model that the coming step runs on. */
  chose(session, variables) {
    if (session) this.#of(session).model = modelOf(variables)
  }

  /** The jobs of earlier turns run beside this one, which is all that a one-shot run has. */
  answerBeside({ agent: { session }, step }) {
    if (step === 1 && !isSubagent(session)) this.#answerRequests(session, this.#of(session).model)
  }

  /** Starts asking about a tool call that is about to run, and waits for nothing. */
  noteCall(call) {
    const { session } = call.agent
    const target = targetOf(call, this.#movedTo(session))
    if (target) this.#of(session).reminders.note(target)
  }

  async follow(session, event) {
    const here = this.#of(session)
    here.follow(event, event.type === 'tool/call' ? this.#movedTo(session) : undefined)
    if (event.type === 'turn/start') announce(this.#hook, this.#options, session, event)
    if (event.type === 'compaction/end') await this.end(session)
    if (event.type !== 'turn/end') return
    const events = here.takeEvents()
    const model = modelOf(session.requestHeader()?.config)
    const turn = { turn: event.data.turn, events, ...model, ...this.#approved.takeFirings(session) }
    const captured = isSubagent(session) ? null : this.#ask(session, { op: 'capture', ...turn })
    if (here.calls.length) this.#ask(session, { op: 'spent', calls: here.calls.splice(0) })
    if (!captured) return
    here.hasWaitingTurns = true
    const reply = await captured
    if (reply.error && !reply.cancelled) here.notices.addFault(reply.error)
    // Even a turn that is not `queued` may wait to be distilled. The caller asks until none does.
    if (!reply.error) await pause(ASK_AFTER_MS).then(() => this.#answerRequests(session, model))
  }

  /** Has the conversation's waiting turns distilled now. The request is in the pipe before this first waits. */
  async end(session) {
    const here = this.#conversations.get(session)
    if (!here?.hasWaitingTurns) return
    here.hasWaitingTurns = false
    const reply = await this.#ask(session, { op: 'end' })
    if (!reply.error) this.#answerRequests(session, here.model)
  }

  close(session) {
    this.end(session).catch(() => {})
    this.#open.delete(session.id)
  }

  closeAll() {
    for (const session of this.#open.values()) this.close(session)
  }

  async tool(tool, args, call) {
    const session = call.agent?.session
    if (!session) throw new Error('The memory tools work only inside a conversation.')
    return callTool(this.#ctx, this.#of(session), (request) => this.#ask(session, request, call.signal), tool, args, call)
  }

  async command({ agent: { session }, rawInput, signal }) {
    const { showing } = this.#of(session).notices
    if (showing) return { kind: 'success', text: showing }
    const reply = await this.#ask(session, { op: 'command', input: rawInput }, signal)
    return reply.error ? { kind: 'error', text: reply.error } : { kind: 'success', text: reply.text }
  }

  async #messages(step, waited) {
    const { agent, signal } = step
    const here = this.#of(agent.session)
    const handOver = (reply) => {
      const message = memoryMessage(reply)
      here.seen.push(...message.source.memories)
      here.notices.addRecall(reply)
      return message
    }
    const messages = (await here.reminders.take(here.seen, signal, !here.faulty)).map(handOver)
    const recalled = await this.#recall(step, waited, messages).catch(() => null)
    if (recalled?.text) messages.push(handOver(recalled))
    if (!isSubagent(agent.session)) await here.notices.show(agent, signal).catch(() => {})
    return messages
  }

  /** Recalls for a prompt, a failure or the brief, or for the lessons that the brief came too early for. */
  async #recall({ agent: { session }, messages, signal }, waited, handed) {
    const here = this.#of(session)
    const prompt = isSubagent(session) ? '' : messages.filter(isUsers).map(textOf).join('\n')
    const failures = here.failures.splice(0)
    const failure = prompt || !here.fixesLeft ? '' : ends(failures.join('\n'), CONTEXT_CHARS)
    // After a fault, the rest of the turn doesn't wait for memory again at every step.
    if (!prompt && (here.faulty || !(failure || here.briefDue || here.awaiting))) return null

    const history = session.deriveMessages()
    const ours = [...history, ...handed].flatMap(({ source }) => (source?.kind === KIND ? source : []))
    const standing = (here.briefDue &&= !ours.some((source) => source.standing))
    here.seen = ours.flatMap((source) => source.memories ?? [])
    here.firstTurn = here.turn - history.filter(isUsers).length
    if (!prompt && !failure && !standing && !here.awaiting) return null
    const previous = prompt ? previousTurn(history) : ''
    const request = { ...this.#recallFields(session), prompt: ends(prompt, PROMPT_CHARS), previous, failure, standing }
    let reply = await this.#ask(session, { ...request, canLend: Boolean(here.model), waited }, signal)
    here.awaiting = Boolean(reply.awaiting)
    if (reply.loan) reply = await this.#navigate(session, request, reply, signal)
    if (reply.cancelled) return null

    if (isFault(reply)) {
      here.faulty = true
      here.notices.addFault(reply.error ?? reply.fault)
    } else here.briefDue = false
    if (failure && reply.text) here.fixesLeft -= 1
    return { ...reply, standing }
  }

  async #remind(session, { seen, ...targets }) {
    const here = this.#of(session)
    const request = { ...this.#recallFields(session), ...targets }
    const reply = await this.#ask(session, { ...request, seen: [...request.seen, ...seen] })
    // A worker that was still starting is up now, so a long turn gets its brief after all. It has one such chance.
    if (here.faulty && !here.recovered && !isFault(reply)) Object.assign(here, { faulty: false, recovered: true })
    return reply
  }

  #recallFields(session) {
    const { turn, firstTurn, seen } = this.#of(session)
    return { op: 'recall', turn, firstTurn, seen, subagent: isSubagent(session) }
  }

  /** The folder that the model has changed to, if it has. DSH 0.1.5 has no such thing. */
  #movedTo(session) {
    try {
      const folder = this.#ctx.get('workingDirectory')?.get(session)
      return typeof folder === 'string' && folder !== session.header.cwd ? folder : undefined
    } catch {
      return undefined
    }
  }

  #answerRequests(session, model) {
    if (model) this.#caller.answerRequests(model, (request) => this.#ask(session, request)).catch(() => {})
  }

  /** However the calls end, the last reply is a recall: the model's pick, or the ranked one. */
  async #navigate(session, request, first, signal) {
    const deadline = AbortSignal.any([signal, expiring(first.seconds * 1000)])
    const ask = (step) => this.#ask(session, step, signal.aborted ? undefined : signal)
    const { reply } = await this.#caller.serve(first, this.#of(session).model, ask, () => deadline)
    if (signal.aborted) return { cancelled: true }
    return reply.memories || reply.cancelled ? reply : ask(request)
  }

  async #ask(session, request, signal) {
    const reply = await this.#hook.ask({ ...placeOf(session, this.#options), ...request }, signal)
    // Nobody reads a subagent's conversation.
    const { notices } = this.#of((isSubagent(session) && this.#open.get(session.header.parentSession)) || session)
    if (reply.warning) notices.addFault(reply.warning, reply.warning)
    notices.addNews(reply)
    return reply
  }

  #of(session) {
    if (!this.#conversations.has(session)) {
      const reminders = new Reminders((fields) => this.#remind(session, fields))
      this.#conversations.set(session, new Conversation(new Notices(this.#ctx, this.#printed), reminders))
      if (!isSubagent(session)) this.#open.set(session.id, session)
    }
    return this.#conversations.get(session)
  }
}

function previousTurn(history) {
  const answer = history.findLast((message) => message.role === 'assistant' && textOf(message))
  return [history.findLast(isUsers), answer].map((message) => ends(textOf(message), CONTEXT_CHARS / 2)).join('\n').trim()
}
