// Reading DSH's messages, and marking our own.
import { randomUUID } from 'node:crypto'

export const NAME = 'evolving-memory'
// Plain `plugin` fails the turn on DSH 0.2.1.
export const KIND = `plugin:${NAME}`

export const textOf = (message) => (message?.content ?? []).flatMap((block) => (block.type === 'text' ? block.text : [])).join('\n')
export const isUsers = (message) => message.source?.kind === 'user'
export const isSubagent = (session) => session.header.origin === 'subagent'
export const tokensOf = (usage) => ({
  uncached: (usage?.inputTokens ?? 0) + (usage?.cacheWriteTokens ?? 0),
  cached: usage?.cacheReadTokens ?? 0,
  output: usage?.outputTokens ?? 0,
})

/** DSH fails the turn on an `undefined` in a message, and cannot resume a conversation that has one with no id. */
export function memoryMessage({ text, memories: given, standing = false }) {
  const memories = given.map(({ id, version }) => ({ id, version }))
  const source = { kind: KIND, form: 'notice', summary: 'Recalled memories', memories, standing }
  return { id: randomUUID(), role: 'user', content: [{ type: 'text', text }], source }
}
