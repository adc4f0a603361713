/**
 * A link in a ring that is ordered by last use. The ring's head is a link with no item, and the
 * longest unused item comes after it. A `Set` would keep that order too, but in a large one V8 gets
 * slower each time that the same item is deleted and added again.
 */
export class UseOrder<Item> {
  #previous: UseOrder<Item> = this
  #next: UseOrder<Item> = this

  constructor (readonly item?: Item) {}

  moveToEndOf (head: UseOrder<Item>): void {
    this.leave()
    this.#previous = head.#previous
    this.#next = head
    head.#previous.#next = this
    head.#previous = this
  }

  leave (): void {
    this.#previous.#next = this.#next
    this.#next.#previous = this.#previous
    this.#previous = this.#next = this
  }

  /** The items after this head. Those that `isOut` names leave the ring, so no later walk pays. */
  * items (isOut: (item: Item) => boolean): Generator<Item> {
    for (let link = this.#next, next; link !== this; link = next) {
      next = link.#next
      if (isOut(link.item as Item)) link.leave()
      else yield link.item as Item
    }
  }
}
