// Gives DSH the skills and guards that the user approved. A rule is a list of words: none of it is ever run.
// A `tools/pre-execute` listener that throws blocks the call, and a skill provider that throws hides every skill.

export const DENIAL = 'Stopped once by a guard that the user approved.'

const SHELLS = ['bash', 'pwsh']
const MOST_CHARS = 10_000
const TOKEN = /"[^"]*"|'[^']*'|[;&|()\n]|[^ \t\r;&|()\n"']+/g
const PREAMBLE = /^(?:sudo$|[A-Za-z_][A-Za-z0-9_]*=|["'])/
// Behind the skills in the project's own folders.
const SKILL_RANK = 350

/** The words of each command in a shell line, up to any here-document. Quoted text is one word. */
function simpleCommands(line) {
  const commands = [[]]
  for (const token of line.slice(0, MOST_CHARS).split('<<')[0].match(TOKEN) ?? []) {
    if (';&|()\n'.includes(token)) commands.push([])
    else if (commands.at(-1).length || !PREAMBLE.test(token)) commands.at(-1).push(token)
  }
  return commands
}

export function matches({ command, unless }, line) {
  const fits = (words) => command.every((word, at) => words[at] === word) && !words.some((word) => unless.includes(word))
  return command.length > 0 && simpleCommands(line).some(fits)
}

/** `approved(cwd)` gives a folder's skills and guards at once, so no tool call ever waits. */
export class Abilities {
  #approved
  #conversations = new WeakMap()
  #control = null

  constructor(ctx, provider, approved) {
    this.#approved = approved
    ctx.on('tools/pre-execute', async (call, next) => {
      const decision = await next()
      try {
        // Only ever tightens what the other listeners decided.
        return (['allow', 'ask'].includes(decision?.kind) && this.#check(call)) || decision
      } catch {
        return decision
      }
    })
    ctx.on('session/event', (session, { type }) => {
      if (type === 'assistant/message') this.#conversations.get(session)?.unread.clear()
    })
    ctx.inject(['skills'], (scope) => {
      scope.skills.registerProvider((control) => {
        this.#control = control
        const item = ({ name, when, text }) => ({
          name, description: when, source: 'custom', provider, rank: SKILL_RANK, locator: text,
          invocation: { modelInvocable: true, userInvocable: true },
        })
        const list = async ({ cwd }) => this.#of('skill', cwd).map(item)
        return { name: provider, list: (place) => list(place).catch(() => []), get: async (found) => ({ ...found, content: found.locator }) }
      })
    })
  }

  skillsChanged() {
    this.#control?.invalidate()
  }

  /** Since the last time: the guards that stopped a command, each with any repeat, and the skills that were loaded. */
  takeFirings(session) {
    const here = this.#conversations.get(session)
    if (!here) return {}
    const firings = { stopped: here.stopped, loaded: here.loaded }
    Object.assign(here, { stopped: {}, loaded: [] })
    return firings
  }

  #of(kind, cwd) {
    return this.#approved(cwd).filter((ability) => ability.kind === kind)
  }

  #check({ name, arguments: args, agent: { session } }) {
    const { cwd } = session.header
    const skill = name === 'skill' && this.#of('skill', cwd).find((each) => each.name === args.name)
    const guards = SHELLS.includes(name) ? this.#of('guard', cwd).filter((guard) => matches(guard, args.command)) : []
    if (!skill && !guards.length) return null
    if (!this.#conversations.has(session)) {
      this.#conversations.set(session, { warned: new Set(), unread: new Set(), stopped: {}, loaded: [] })
    }
    const here = this.#conversations.get(session)
    if (skill) here.loaded.push(skill.id)
    // A second call in the same step was made before the model had read the reason, so it is no repeat.
    const due = guards.filter(({ id }) => !here.warned.has(id) || here.unread.has(id))
    for (const { id } of due) {
      here.warned.add(id)
      here.unread.add(id)
      here.stopped[id] = ''
    }
    if (!due.length) {
      for (const { id } of guards) if (here.stopped[id] === '') here.stopped[id] = args.command
      return null
    }
    const reasons = due.map(({ text }) => JSON.stringify(text)).join(' ')
    return { kind: 'deny', reason: `${DENIAL} Its note: ${reasons} If the command is right after all, repeat it and it will run.` }
  }
}
