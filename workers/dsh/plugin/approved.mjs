// Keeps each folder's approved skills and guards at hand, so that checking a tool call asks nobody.
import { Abilities } from './abilities.mjs'

// Beyond the wait for recall, which has the same path to go. A later answer still counts once it comes.
const GRACE_MS = 150

export class Approved {
  #byFolder = new Map()
  #abilities

  constructor(ctx, provider) {
    this.#abilities = new Abilities(ctx, provider, (cwd) => this.#byFolder.get(cwd) ?? [])
  }

  /** Asks again beside `work`, whose result it returns. Without an answer, nothing is stopped. */
  async refreshDuring(work, cwd, ask) {
    const refreshed = ask().then((reply) => this.#set(cwd, reply.abilities ?? [])).catch(() => {})
    const result = await work
    let timer
    await Promise.race([refreshed, new Promise((done) => (timer = setTimeout(done, GRACE_MS)))])
    clearTimeout(timer)
    return result
  }

  takeFirings(session) {
    return this.#abilities.takeFirings(session)
  }

  #set(cwd, abilities) {
    const skills = (list = []) => list.flatMap(({ id, kind }) => (kind === 'skill' ? id : [])).sort().join()
    const before = skills(this.#byFolder.get(cwd))
    this.#byFolder.set(cwd, abilities)
    if (skills(abilities) !== before) this.#abilities.skillsChanged()
  }
}
