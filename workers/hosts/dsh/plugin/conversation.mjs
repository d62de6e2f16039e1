import { DENIAL } from './abilities.mjs'
import { isUsers, textOf, tokensOf } from './messages.mjs'

const FIXES_A_TURN = 2
// Under the hook's limit on a line even at three bytes a character.
const EVENT_CHARS = 4_000_000
const TURN_EVENTS = new Set(['user/message', 'assistant/message', 'tool/call', 'tool/result', 'turn/end'])

/** What the plugin holds about one conversation. What must outlast a resume is read from the conversation itself. */
export class Conversation {
  turn = null
  events = []
  failures = []
  fixesLeft = FIXES_A_TURN
  faulty = false
  recovered = false
  briefDue = true
  /** Whether lessons of earlier conversations are still being made. */
  awaiting = false
  /** Whether a turn has been captured since the last `end`. */
  hasWaitingTurns = false
  /** The memories that the model still sees, and the earliest turn that it does. */
  seen = []
  firstTurn = null
  model = null
  calls = []
  retrying = false

  constructor(notices, reminders) {
    this.reminders = reminders
    this.notices = notices
  }

  /** `cwd` goes with a tool call that was made in another folder than the conversation's. */
  follow({ type, time, data, surfaceOp }, cwd) {
    if (typeof surfaceOp !== 'object') this.#count(type, data)
    if (type === 'turn/start') {
      Object.assign(this, { turn: data.turn, events: [], failures: [], fixesLeft: FIXES_A_TURN })
      this.faulty = this.recovered = false
      this.notices.startTurn()
    }
    if (type === 'compaction/end') this.briefDue = true
    if (type === 'turn/start' || type === 'compaction/end') this.reminders.reset()
    if (!TURN_EVENTS.has(type) || typeof surfaceOp === 'object') return
    if (type === 'user/message' && !isUsers(data)) return
    // An assistant's event also holds its reasoning and its stream, which are long and never kept.
    const slim = type === 'assistant/message' ? { message: { content: [{ type: 'text', text: textOf(data.message) }] } } : data
    this.events.push({ type, time, data: cwd ? { ...slim, cwd } : slim })
    if (type === 'tool/result') this.#noteFailure(data.message.toolCallId ? data.message : data.message.content[0])
  }

  get said() {
    return this.events.flatMap(({ type, data }) => (type === 'user/message' ? textOf(data) : [])).join('\n')
  }

  takeEvents() {
    const events = this.events.splice(0)
    if (JSON.stringify(events).length <= EVENT_CHARS) return events
    return events.filter(({ type, data }) => !type.startsWith('tool/') || data.name?.endsWith('memory_delete'))
  }

  #count(type, data) {
    const broke = type === 'turn/end' && { error: 'failed', aborted: 'aborted' }[data.reason?.kind]
    const outcome = broke || { 'assistant/message': 'done', 'llm/retry': 'failed' }[type]
    if (!outcome) return
    this.calls.push({ outcome, retry: this.retrying, tokens: tokensOf(data.usage) })
    this.retrying = type === 'llm/retry'
  }

  #noteFailure(result) {
    const text = textOf(result)
    if (text.startsWith(`Error: ${DENIAL}`)) return
    if (!result.isError && !/\[exit code: -?[1-9]\d*\]\s*$/.test(text.slice(-40))) return
    const call = this.events.findLast(({ type, data }) => type === 'tool/call' && data.callId === result.toolCallId)
    if (!call?.data.name.includes('memory_') && !text.startsWith('(no output)')) this.failures.push(text)
  }
}
