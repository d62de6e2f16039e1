// Relays DSH's events to `evolving-memory hook`, which decides everything.
// An error that escapes a listener fails the user's turn, and an unhandled rejection ends DSH: none may.
import { randomUUID } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { Approved } from './approved.mjs'
import { Conversation } from './conversation.mjs'
import { dataFolder, Hook, MEND } from './hook.mjs'
import { expiring, Lender, pause } from './lender.mjs'
import { isSubagent, isUsers, KIND, NAME, textOf } from './messages.mjs'
import { callTool } from './tools.mjs'

export const name = NAME

// A one-shot run has gone by then, and starts no call that it would only abort.
const LEND_AFTER_MS = 3000
const CONTEXT_CHARS = 4000
const PROMPT_CHARS = 200_000

const ends = (text, most) => (text.length > most ? `${text.slice(0, most / 2)}\n${text.slice(-most / 2)}` : text)
const modelOf = (from) => (from?.provider && from.model ? { provider: from.provider, model: from.model } : null)
const placeOf = ({ id, header }, options) => ({ session: id, parent: header.parentSession, cwd: header.cwd, options })

/** An empty capture. If the settings keep this turn out, the hook notes that for backfill, even if the turn never ends. */
function announce(hook, options, session, { data }) {
  if (!isSubagent(session)) hook.ask({ ...placeOf(session, options), op: 'capture', turn: data.turn, events: [] })
}

class Relay {
  #ctx
  #options
  #hook
  #lender
  #conversations = new WeakMap()
  #printed = new Set()
  #approved

  constructor(ctx, options, hook, lender) {
    this.#approved = new Approved(ctx, name)
    this.#ctx = ctx
    this.#options = options
    this.#hook = hook
    this.#lender = lender
  }

  warm(session) {
    // Whatever is wrong, the first recall says so.
    this.#ask(session, { op: 'warm' })
  }

  async meet({ agent: { session }, signal }) {
    return this.#approved.meet(session.header.cwd, () => this.#ask(session, { op: 'abilities' }), signal)
  }

  /** The message to append to this step, if any. Each turn also learns which skills and guards hold. */
  async prepare(step, waited) {
    const { session } = step.agent
    const recalled = this.recall(step, waited).catch(() => null)
    if (step.step !== 1) return recalled
    return this.#approved.refreshDuring(recalled, session.header.cwd, () => this.#ask(session, { op: 'abilities' }))
  }

  /** The model that the coming step runs on. */
  chose(session, variables) {
    if (session) this.#of(session).model = modelOf(variables)
  }

  /** The jobs of earlier turns run beside this one, which is all that a one-shot run has. */
  lendBeside({ agent: { session }, step }) {
    if (step === 1 && !isSubagent(session)) this.#lend(session, this.#of(session).model)
  }

  async follow(session, event) {
    const here = this.#of(session)
    here.follow(event)
    if (event.type === 'turn/start') announce(this.#hook, this.#options, session, event)
    if (event.type !== 'turn/end') return
    const events = here.takeEvents()
    const model = modelOf(session.requestHeader()?.config)
    const turn = { turn: event.data.turn, events, ...model, ...this.#approved.takeFirings(session) }
    const captured = isSubagent(session) || this.#ask(session, { op: 'capture', ...turn })
    if (here.calls.length) this.#ask(session, { op: 'spent', calls: here.calls.splice(0) })
    const reply = await captured
    if (reply.error && !reply.cancelled) this.#complain(here, reply.error)
    if (reply.queued) await pause(LEND_AFTER_MS).then(() => this.#lend(session, model))
  }

  /** The message to append to this step, if any. */
  async recall({ agent, messages, signal }, waited) {
    const { session } = agent
    const here = this.#of(session)
    const prompt = isSubagent(session) ? '' : messages.filter(isUsers).map(textOf).join('\n')
    const failures = here.failures.splice(0)
    const failure = prompt || !here.fixesLeft ? '' : ends(failures.join('\n'), CONTEXT_CHARS)
    // After a fault, the rest of the turn doesn't wait for memory again at every step.
    if (!prompt && (here.faulty || !(failure || here.rulesDue))) return null

    const history = session.deriveMessages()
    const ours = history.flatMap(({ source }) => (source?.kind === KIND ? source : []))
    const standing = here.rulesDue && !ours.some((source) => source.standing)
    here.rulesDue = standing
    if (!prompt && !failure && !standing) return null
    const seen = ours.flatMap((source) => source.memories ?? [])
    const previous = prompt ? previousTurn(history) : ''
    const firstTurn = here.turn - history.filter(isUsers).length
    const request = { op: 'recall', prompt: ends(prompt, PROMPT_CHARS), previous, failure, seen, standing, firstTurn }
    let reply = await this.#ask(session, { ...request, canLend: Boolean(here.model), waited }, signal)
    if (reply.loan) reply = await this.#navigate(session, request, reply, signal)
    if (reply.cancelled) return null

    const fault = reply.error ?? reply.fault
    if (fault) {
      here.faulty = true
      this.#complain(here, fault)
    } else here.rulesDue = false
    if (reply.notice) here.notices.push(reply.notice)
    await this.#showNotices(agent, here, signal).catch(() => {})
    if (!reply.text) return null
    if (failure) here.fixesLeft -= 1
    // DSH fails the turn on `undefined` here, and cannot resume a conversation with a message that has no id.
    const memories = reply.memories.map(({ id, version }) => ({ id, version }))
    const source = { kind: KIND, form: 'notice', summary: 'Recalled memories', memories, standing }
    return { id: randomUUID(), role: 'user', content: [{ type: 'text', text: reply.text }], source }
  }

  async tool(tool, args, call) {
    const session = call.agent?.session
    if (!session) throw new Error('The memory tools work only inside a conversation.')
    return callTool(this.#ctx, this.#of(session), (request) => this.#ask(session, request, call.signal), tool, args, call)
  }

  async command({ agent: { session }, rawInput, signal }) {
    const { showing } = this.#of(session)
    if (showing) return { kind: 'success', text: showing }
    const reply = await this.#ask(session, { op: 'command', input: rawInput }, signal)
    return reply.error ? { kind: 'error', text: reply.error } : { kind: 'success', text: reply.text }
  }

  #lend(session, model) {
    if (model) this.#lender.lend(model, (request) => this.#ask(session, request)).catch(() => {})
  }

  /** However the calls end, the last reply is a recall: the model's pick, or the ranked one. */
  async #navigate(session, request, first, signal) {
    const deadline = AbortSignal.any([signal, expiring(first.seconds * 1000)])
    const ask = (step) => this.#ask(session, step, signal.aborted ? undefined : signal)
    const { reply } = await this.#lender.serve(first, this.#of(session).model, ask, () => deadline)
    if (signal.aborted) return { cancelled: true }
    return reply.memories || reply.cancelled ? reply : ask(request)
  }

  /** A command's result is the one thing that DSH shows to the user and keeps from the model. */
  async #showNotices(agent, here, signal) {
    here.showing = here.notices.splice(0).join('\n')
    try {
      if (here.showing && !isSubagent(agent.session)) await this.#ctx.get('commands')?.execute(agent, '/memory', [], signal)
    } finally {
      here.showing = null
    }
  }

  #complain(here, cause, text = `Memory is out of order: ${cause}`) {
    if (!here.told.has(cause)) here.notices.push(text)
    // Headless DSH shows no command results.
    if (!this.#printed.has(cause)) process.stderr.write(`${name}: ${text}\n`)
    here.told.add(cause)
    this.#printed.add(cause)
  }

  async #ask(session, request, signal) {
    const reply = await this.#hook.ask({ ...placeOf(session, this.#options), ...request }, signal)
    if (reply.warning) this.#complain(this.#of(session), reply.warning, reply.warning)
    return reply
  }

  #of(session) {
    if (!this.#conversations.has(session)) this.#conversations.set(session, new Conversation())
    return this.#conversations.get(session)
  }
}

function previousTurn(history) {
  const answer = history.findLast((message) => message.role === 'assistant' && textOf(message))
  return [history.findLast(isUsers), answer].map((message) => ends(textOf(message), CONTEXT_CHARS / 2)).join('\n').trim()
}

/** The tool list is fixed before the first request and can wait for no process, so these switches are read here. */
function offersTools(options) {
  let written = ''
  try {
    written = readFileSync(join(dataFolder(), 'config.toml'), 'utf8')
  } catch {} // There is none, or the hook will say what is wrong with it.
  const setting = (key) => String(options[key] ?? written.match(new RegExp(`^\\s*${key}\\s*=\\s*["']?([\\w-]+)`, 'm'))?.[1])
  const mode = process.env.EVOLVING_MEMORY_MODE || setting('mode')
  return setting('tools') !== 'false' && setting('enabled') !== 'false' && mode !== 'off'
}

function connect(ctx, options) {
  const { command, tools } = JSON.parse(readFileSync(new URL('installed.json', import.meta.url), 'utf8'))
  const hook = new Hook(command)
  if (options.enabled === false) {
    ctx.effect(() => () => hook.close())
    ctx.on('session/event', (session, event) => void (event.type === 'turn/start' && announce(hook, options, session, event)))
    return
  }
  const lender = new Lender(ctx)
  const relay = new Relay(ctx, options, hook, lender)
  ctx.effect(() => () => {
    lender.close()
    return hook.close()
  })

  // DSH 0.2.1 sends the first, and 0.1.5 the second.
  for (const started of ['agent/created', 'agent/session-start']) {
    ctx.on(started, (event) => void (event?.agent?.session && relay.warm(event.agent.session)))
  }
  ctx.on('session/event', (session, event) => void relay.follow(session, event).catch(() => {}))
  // Outermost, to see the user's choice of model. A conversation's header still has the last turn's.
  const watchModel = async (_assembly, context, next) => {
    const assembled = await next()
    relay.chose(context?.agent?.session, assembled?.variables)
    return assembled
  }
  ctx.on('system-prompt/assemble', watchModel, { prepend: true })
  ctx.on('agent/pre-step', async (step, next) => {
    const waited = await relay.meet(step).catch(() => 0)
    // Compaction happens in here, so only afterwards is it known what the model still sees.
    const decision = await next()
    const message = decision?.kind === 'enter' && (await relay.prepare(step, waited).catch(() => null))
    relay.lendBeside(step)
    return message ? { ...decision, messages: [...decision.messages, message] } : decision
  })

  ctx.inject(['commands'], (scope) => {
    scope.commands.register({
      name: 'memory',
      description: 'What memory recalled and kept in this conversation',
      input: { hint: '[wrong ID | forget ID | off | on]' },
      handler: (invocation) => relay.command(invocation),
    })
  })
  if (!offersTools(options)) return
  ctx.inject(['tools'], (scope) => {
    for (const { name, description, parameters } of tools) {
      const output = { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] }
      scope.tools.register({ name, description, parameters, output, execute: (args, call) => relay.tool(name, args, call) })
    }
  })
}

export function apply(ctx, options) {
  try {
    connect(ctx, options ?? {})
  } catch (error) {
    // DSH 0.1.5 doesn't boot if this throws.
    process.stderr.write(`${name}: Memory is out of order: the plugin cannot load (${error.code ?? error.name}). ${MEND}\n`)
  }
}
