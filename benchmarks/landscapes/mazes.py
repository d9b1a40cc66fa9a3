"""Small tasks in which it matters how a learner explores."""

from plants import Plant, clip


class Corridor(Plant):
    """A small prize lies a few steps to the left, and a large one far to the right."""

    horizon = 120

    def draw(self, uniform):
        return (uniform(-1, 1),)

    def move(self, step):
        self.state = (self.state[0] + step,)
        prize = 1 if self.state[0] < -6 else 10 if self.state[0] > 24 else 0
        return prize, bool(prize)


class Rooms(Plant):
    """Three rooms in a row have their doors at opposite sides. Only the far corner pays."""

    horizon, controls = 250, 2

    def draw(self, uniform):
        return uniform(0, 2), uniform(0, 2)

    def move(self, dx, dy):
        x, y = self.state
        new_x, new_y = clip(x + dx, 0, 20.9), clip(y + dy, 0, 9)
        wall = max(x, new_x) // 7 if x // 7 != new_x // 7 else 0
        is_open = not wall or (new_y > 6 if wall == 1 else new_y < 3)
        self.state = new_x if is_open else x, new_y
        found = self.state[0] > 18 and new_y > 6
        return float(found), found


class Vault(Plant):
    """A key at one end of a hall opens a vault at the other."""

    horizon = 150

    def draw(self, uniform):
        return uniform(-2, 2), 0.0

    def move(self, step):
        place = clip(self.state[0] + step, -11, 11)
        self.state = place, max(self.state[1], float(place < -10))
        opened = place > 10 and bool(self.state[1])
        return float(opened), opened


class Ramp(Plant):
    """A cart slides back unless it is pushed for long. Only the top pays."""

    horizon = 150

    def draw(self, uniform):
        return uniform(0, 0.05), 0.0

    def move(self, push):
        place, speed = self.state
        speed = 0.9 * speed + 0.006 * push - 0.001
        self.state = max(place + speed, 0), speed if place + speed > 0 else 0.0
        return float(place > 0.6), place > 0.6


class Ledge(Plant):
    """A walker earns for each step along a narrow ledge. Two wrong steps aside are fatal."""

    horizon, controls = 100, 2

    def draw(self, uniform):
        return 0.0, uniform(-0.5, 0.5)

    def move(self, ahead, aside):
        along, across = self.state
        self.state = along + ahead, across + aside + self.random.gauss(0, 0.15)
        has_fallen = abs(self.state[1]) > 1.8
        return ahead - 30 * has_fallen, has_fallen


class Canyon(Plant):
    """The way leads east along a wall, around its end, and back west. Only its end pays."""

    horizon, controls = 250, 2

    def draw(self, uniform):
        return uniform(0, 1), uniform(0, 1)

    def move(self, dx, dy):
        x, y = self.state
        new_x, new_y = clip(x + dx, 0, 28), clip(y + dy, 0, 7.9)
        is_blocked = (y < 4) != (new_y < 4) and x < 26
        self.state = x, y = new_x, y if is_blocked else new_y
        arrived = x < 3 and y > 4
        return float(arrived), arrived


class Ferry(Plant):
    """A ferry takes on cargo at one far shore, and is paid at the other."""

    horizon = 250

    def draw(self, uniform):
        return uniform(-2, 2), 0.0

    def move(self, step):
        place = clip(self.state[0] + step, -31, 31)
        self.state = place, max(self.state[1], float(place > 30))
        delivered = place < -30 and bool(self.state[1])
        return float(delivered), delivered
