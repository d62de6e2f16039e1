// Relays opencode's events to `evolving-memory hook`, which decides everything.
// An error that escapes a handler fails the user's turn or the tool's call, so only a guard's may.
import { Hook } from '../dsh/plugin/hook.mjs'

const FILE_TOOLS = ['read', 'edit', 'multiedit', 'write']
const PATCHED = /^\*\*\* (?:Add|Update|Delete) File: (.+)$/gm
// Whose deadline an event has. Any other is one that the turn waits for.
const KINDS = { start: 'warm', stop: 'capture', end: 'capture', call: 'tool' }
const MOST_CHARS = 200_000
const CARRIED_OUT = 'The user gave the memory plugin a command, and has its answer. Use no tool, and reply only: OK'
// A request with a signal keeps opencode running until it is answered.
const AWAITED = new AbortController().signal

class Blocked extends Error {}

const harmless = (handler) => (...given) =>
  handler(...given).catch((error) => {
    if (error instanceof Blocked) throw error
  })

/** `opencode run` shows no toast. In any other mode this would spoil the screen. */
const print = (text) => process.argv.includes('run') && console.error(text)

/** `opencode run` puts quotes around an argument that has a space. */
const unquoted = (text) => (/^".* .*"$/s.test(text) && !/[^\\]"./s.test(text) ? text.slice(1, -1).replaceAll('\\"', '"') : text)

function targetOf(tool, args, { output, metadata }) {
  if (tool === 'bash') {
    const failure = metadata?.exit === 0 ? '' : output.replace(/^\(no output\)/, '').slice(-MOST_CHARS)
    return { command: args.command, failure }
  }
  if (tool === 'apply_patch') return { files: [...args.patchText.matchAll(PATCHED)].map((found) => found[1]) }
  return FILE_TOOLS.includes(tool) ? { files: [args.filePath] } : null
}

export async function connect({ client, directory }, command) {
  const hook = new Hook(command, 'Run `evolving-memory setup --host opencode`.')
  const talks = new Map()
  const told = new Set()

  function show(message) {
    print(message)
    client.tui.showToast({ body: { message, variant: 'info' } }).catch(() => {})
  }

  /** `session` is the user's conversation, also for a subagent. */
  function talkOf(id) {
    const find = async () => {
      const { parentID } = (await client.session.get({ path: { id } })).data
      return { place: parentID ? { session: (await talkOf(parentID)).place.session, subagent: id } : { session: id } }
    }
    if (!talks.has(id)) talks.set(id, find().catch((error) => (talks.delete(id), Promise.reject(error))))
    return talks.get(id)
  }

  async function send(talk, moment, fields = {}, signal = moment in KINDS ? undefined : AWAITED) {
    const event = { op: 'event', agent: 'opencode', moment, cwd: directory, transcript: talk.place.session, ...talk.place }
    const reply = await hook.ask({ ...event, ...fields }, signal, KINDS[moment] ?? 'recall')
    if (reply.notice) show(reply.notice)
    if (reply.error && !reply.cancelled && moment !== 'call') {
      // The rest of the turn doesn't wait for a hook that has stopped answering.
      talk.faulty = true
      if (!told.has(reply.error)) show(`Memory is out of order: ${reply.error}`)
      told.add(reply.error)
    }
    return reply
  }

  async function prompted({ sessionID }, { message, parts }) {
    const own = parts.filter((part) => part.type === 'text' && !part.synthetic)
    if (!own.length) return
    const talk = await talkOf(sessionID)
    // The reader of the transcript must not give this turn the number of one that was undone.
    if (talk.undone) own[0].metadata = { ...own[0].metadata, memoryAfterUndo: true }
    talk.faulty = false
    const prompt = unquoted(own.map((part) => part.text).join('\n'))
    const reply = await (talk.place.subagent ? send(talk, 'after') : send(talk, 'prompt', { prompt }))
    if (reply.block) {
      // A prompt cannot be stopped without an error. So the user reads the reply under it, and the model reads neither.
      for (const part of own) part.ignored = true
      own.at(-1).text += `\n\n${reply.block}`
      print(reply.block)
    } else Object.assign(talk, { undone: false, running: !talk.place.subagent, spoken: !talk.place.subagent })
    const text = reply.block ? CARRIED_OUT : reply.context
    // Parts are put in the order of their ids.
    if (text) parts.push({ id: `${parts.at(-1).id}m`, sessionID, messageID: message.id, type: 'text', text, synthetic: true })
  }

  async function before({ tool, sessionID }, { args }) {
    const talk = tool === 'bash' && (await talkOf(sessionID))
    const reply = talk && !talk.faulty && (await send(talk, 'before', { command: args.command }))
    if (reply.block) throw new Blocked(reply.block)
  }

  async function after({ tool, sessionID, args }, result) {
    const target = targetOf(tool, args, result)
    const talk = target && (await talkOf(sessionID))
    const reply = talk && !talk.faulty && (await send(talk, 'after', target))
    if (reply?.context) result.output += `\n\n${reply.context}`
  }

  async function happened({ event: { type, properties } }) {
    if (!['message.removed', 'session.error', 'session.idle', 'session.compacted'].includes(type)) return
    const talk = await talkOf(properties.sessionID)
    if (type === 'message.removed') talk.undone = true
    // The brief comes again with the next prompt or tool call.
    else if (type === 'session.compacted') await send(talk, 'compacted', { takesContext: false })
    else if (talk.running) {
      // A turn that broke off is captured as such with the next, or at the end.
      talk.running = type === 'session.error' && properties.error?.name === 'ContextOverflowError'
      if (type === 'session.idle') await send(talk, 'stop')
    }
  }

  async function dispose() {
    for (const talk of await Promise.all(talks.values()).catch(() => [])) if (talk.spoken) send(talk, 'end')
    await hook.close()
  }

  // By default opencode allows whatever a plugin asks, so its yes is not the user's: what needs one waits in `review`.
  const toolOf = ({ name, description }) => ({
    description,
    args: {},
    async execute(args, { sessionID, abort }) {
      const reply = await send(await talkOf(sessionID), 'call', { tool: name, arguments: args }, abort)
      if (reply.error) throw new Error(reply.error)
      return JSON.stringify(reply.result)
    },
  })
  const { tools = [] } = await hook.ask({ op: 'offered' }, AWAITED, 'recall')

  // The worker starts while the user types.
  send({ place: { session: 'opencode' } }, 'start', { transcript: '' })
  return {
    'chat.message': harmless(prompted),
    'tool.execute.before': harmless(before),
    'tool.execute.after': harmless(after),
    event: harmless(happened),
    dispose: harmless(dispose),
    tool: Object.fromEntries(tools.map((tool) => [tool.name, toolOf(tool)])),
    // `args` would need Zod, or make every argument required.
    'tool.definition': harmless(async ({ toolID }, definition) => {
      definition.jsonSchema = tools.find(({ name }) => name === toolID)?.inputSchema ?? definition.jsonSchema
    }),
  }
}
