/**
 * A place in a ring that is ordered by last use. The ring's head is a place with no item, and the
 * longest unused item comes after it. A `Set` would keep that order too, but in a large one V8 gets
 * slower each time that the same item is deleted and added again.
 */
export class Place<Item> {
  #previous: Place<Item> = this
  #next: Place<Item> = this

  constructor (readonly item?: Item) {}

  moveToEndOf (head: Place<Item>): void {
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
    for (let place = this.#next, next; place !== this; place = next) {
      next = place.#next
      if (isOut(place.item as Item)) place.leave()
      else yield place.item as Item
    }
  }
}
