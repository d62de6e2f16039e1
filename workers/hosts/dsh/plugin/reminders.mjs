// Asks for the lessons about a file or a command while the tool runs, so that the next step finds them waiting.
// That step is the earliest that DSH lets anything reach the model, short of blocking the call.
import { isAbsolute, join } from 'node:path'
import { isFault } from './hook.mjs'
import { within } from './waiting.mjs'

// The answer has nearly always come by the time the step is ready. A later one goes with a later step.
const GRACE_MS = 250
const MOST_FAULTS = 3
const MOST_TARGETS = 256
const PATH_CHARS = 4096
const COMMAND_CHARS = 8000
const FILE_ARGUMENT = { read: 'file_path', edit: 'file_path', write: 'file_path', str_replace_editor: 'path' }

/** What a tool call acts on, if anything. `folder` is where relative paths start. */
export function targetOf({ name, arguments: args }, folder) {
  if (name === 'bash' || name === 'pwsh') {
    return typeof args?.command === 'string' ? { command: args.command.slice(0, COMMAND_CHARS) } : null
  }
  const path = args?.[FILE_ARGUMENT[name]]
  if (typeof path !== 'string') return null
  const file = folder && !isAbsolute(path) ? join(folder, path) : path
  return file.length < PATH_CHARS / 2 ? { file } : null
}

/** One conversation's reminders. `ask(fields)` sends a recall, and never rejects. */
export class Reminders {
  #ask
  #asked = new Set()
  #unasked = []
  #answers = []
  #asking = null
  #faults = 0
  #slow = false

  constructor(ask) {
    this.#ask = ask
  }

  /** For a new turn, or after compaction. An answer that is still held stays, since the worker gives news only once. */
  reset() {
    this.#asked.clear()
    this.#faults = 0
    this.#slow = false
  }

  note(target) {
    const key = JSON.stringify(target)
    if (this.#asked.has(key) || this.#faults >= MOST_FAULTS) return
    this.#asked.add(key)
    this.#enqueue([target])
  }

  /** The replies that have something new. A worker that has been slow once is not waited for again in this turn. */
  async take(seen, signal, mayWait) {
    if (this.#asking && mayWait && !this.#slow) {
      await within(GRACE_MS, this.#asking, signal)
      this.#slow = Boolean(this.#asking)
    }
    const isSeen = (memory) => seen.some(({ id, version }) => id === memory.id && version === memory.version)
    return this.#answers.splice(0).flatMap(({ targets, reply }) => {
      if (!reply.memories.some(isSeen)) return reply
      // Another recall has handed over a part of it meanwhile.
      if (!reply.memories.every(isSeen)) this.#enqueue(targets)
      return []
    })
  }

  #enqueue(targets) {
    this.#unasked.push(...targets)
    this.#asking ??= this.#askAll().catch(() => {}).finally(() => (this.#asking = null))
  }

  /** One request at a time, so that each knows what the one before it brought. */
  async #askAll() {
    while (this.#unasked.length) {
      const targets = this.#unasked.splice(0, MOST_TARGETS)
      const reply = await this.#ask({
        files: targets.flatMap(({ file }) => file ?? []),
        commands: targets.flatMap(({ command }) => command ?? []),
        seen: this.#answers.flatMap((answer) => answer.reply.memories),
      })
      if (reply.text) this.#answers.push({ targets, reply })
      this.#faults = isFault(reply) ? this.#faults + 1 : 0
      if (this.#faults) for (const target of targets) this.#asked.delete(JSON.stringify(target))
    }
  }
}
