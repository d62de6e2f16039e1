import { spawn } from 'node:child_process'
import { existsSync } from 'node:fs'
import { homedir } from 'node:os'
import { dirname, isAbsolute, join, resolve } from 'node:path'

// The hook keeps recall's own deadlines. These are for a hook that has stopped answering.
const DEADLINE_MS = {
  recall: 6000, repay: 6000, capture: 60_000, spent: 60_000, warm: 120_000, borrow: 120_000, tool: 300_000, command: 300_000,
  abilities: 120_000, end: 120_000,
}
const EXIT_MS = 3000
export const MEND = 'Run `evolving-memory setup`, or take the plugin out of cordis.patch.yml.'

export const isFault = (reply) => Boolean(reply.error ?? reply.fault)

export function dataFolder() {
  return resolve((process.env.EVOLVING_MEMORY_HOME || '~/.evolving-memory').replace(/^~(?=$|[\\/])/, homedir))
}

/** On Windows our command starts Python, which opens a console when its parent has none. `pythonw` never does. */
export function hookCommand(command, platform = process.platform) {
  const windowless = join(dirname(command), 'pythonw.exe')
  const isNeeded = platform === 'win32' && isAbsolute(command) && existsSync(windowless)
  return isNeeded ? [windowless, ['-P', '-m', 'evolving_memory', 'hook']] : [command, ['hook']]
}

/** The child process. `ask` never rejects: a failure is a reply with `error`. */
export class Hook {
  #command
  #mend
  #child = null
  #sent = 0
  #writes = new Set()
  #closed = false

  constructor(command, mend = MEND) {
    this.#command = command
    this.#mend = mend
  }

  /** `kind` is the operation whose deadline holds. */
  async ask(request, signal, kind = request.op) {
    const deadline = Date.now() + DEADLINE_MS[kind] - Math.min(request.waited ?? 0, 5) * 1000
    const reply = await this.#send(request, deadline, signal)
    // A capture takes effect once however often it is sent. A tool call might not.
    const again = reply.lost && !['tool', 'command', 'spent'].includes(kind)
    return again ? this.#send(request, deadline, signal) : reply
  }

  /** Once a request is in the pipe, the hook finishes it without DSH. */
  async close() {
    this.#closed = true
    const child = this.#child
    let timer
    await Promise.race([Promise.all(this.#writes), new Promise((done) => (timer = setTimeout(done, EXIT_MS)))])
    clearTimeout(timer)
    child?.stdin?.end()
  }

  #send(request, deadline, signal) {
    return new Promise((done) => {
      if (this.#closed || signal?.aborted) return done({ error: 'Cancelled.', cancelled: true })
      const child = (this.#child ??= this.#start())
      const id = ++this.#sent
      const line = `${JSON.stringify({ ...request, id })}\n`
      const settle = (reply) => {
        clearTimeout(timer)
        signal?.removeEventListener('abort', cancel)
        child.waiting.delete(id)
        done(reply)
      }
      const cancel = () => settle({ error: 'Cancelled.', cancelled: true })
      const timer = setTimeout(() => {
        settle({ error: 'The hook did not answer in time.' })
        this.#retire(child)
      }, deadline - Date.now())
      // Only a request that a turn waits for may keep DSH running.
      if (!signal && !['tool', 'command'].includes(request.op)) timer.unref()
      signal?.addEventListener('abort', cancel)
      child.waiting.set(id, settle)
      const written = new Promise((flushed) => child.stdin.write(line, flushed)).catch(() => {})
      this.#writes.add(written)
      written.then(() => this.#writes.delete(written))
    }).catch((error) => ({ error: `The hook cannot start (${error.code ?? error.name}). ${this.#mend}` }))
  }

  #start() {
    // Detached, so that Ctrl-C in DSH's terminal doesn't cut a capture short.
    const child = spawn(...hookCommand(this.#command), {
      cwd: homedir(),
      env: { ...process.env, EVOLVING_MEMORY_HOME: dataFolder() },
      stdio: ['pipe', 'pipe', 'ignore'],
      detached: true,
      windowsHide: true,
    })
    child.waiting = new Map()
    const gone = (error) => {
      this.#retire(child)
      for (const settle of child.waiting.values()) settle({ error, lost: true })
    }
    child.on('error', (error) => gone(`The hook cannot start (${error.code}). ${this.#mend}`))
    child.on('close', () => gone('The hook ended early. Run `evolving-memory doctor`.'))
    child.stdin.on('error', () => {})
    let partial = ''
    child.stdout.setEncoding('utf8').on('error', () => {}).on('data', (data) => {
      const lines = data.split('\n')
      lines[0] = partial + lines[0]
      partial = lines.pop()
      for (const line of lines) {
        try {
          const reply = JSON.parse(line)
          child.waiting.get(reply.id)?.(reply)
        } catch {} // Not a reply: some library wrote to standard output.
      }
    })
    for (const handle of [child, child.stdin, child.stdout]) handle.unref?.()
    return child
  }

  #retire(child) {
    if (this.#child === child) this.#child = null
    child.stdin?.end()
  }
}
