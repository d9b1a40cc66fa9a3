"""Small control problems that are quick to step, and unlike one another."""

import itertools
import math
import random

import gymnasium as gym
import numpy as np


def clip(value, low, high):
    return low if value < low else high if value > high else value


class Plant(gym.Env):
    """A system with `controls` inputs from -1 to 1, or with `levels` settings of each."""

    horizon, controls, levels = 100, 1, 3

    def __init__(self, discrete):
        self.random = random.Random(0)
        self.start()
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(self.observe()),))
        self.action_space = gym.spaces.Box(-1, 1, (self.controls,))
        self.settings = None
        if discrete:
            each = np.linspace(-1, 1, self.levels).tolist()
            self.settings = list(itertools.product(each, repeat=self.controls))
            self.action_space = gym.spaces.Discrete(len(self.settings))

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.random.seed(seed)
        self.start()
        return np.array(self.observe(), np.float32), {}

    def step(self, action):
        reward, ended = self.move(*(self.settings[action] if self.settings else action.tolist()))
        self.time += 1
        return np.array(self.observe(), np.float32), reward, ended, self.time >= self.horizon, {}

    def start(self):
        self.time = 0
        self.state = self.draw(self.random.uniform)

    def observe(self):
        return self.state


class SwingUp(Plant):
    """A pole that hangs from a cart must be raised and held."""

    horizon = 200

    def draw(self, uniform):
        return uniform(-0.3, 0.3), 0.0, math.pi + uniform(-0.5, 0.5), 0.0

    def observe(self):
        x, speed, angle, spin = self.state
        return x, speed, math.cos(angle), math.sin(angle), spin

    def move(self, push):
        x, speed, angle, spin = self.state
        push = 10 * push - 0.5 * speed
        spin += 0.05 * (9.8 * math.sin(angle) - push * math.cos(angle) - 0.05 * spin)
        speed += 0.05 * push
        self.state = x + 0.05 * speed, speed, angle + 0.05 * spin, spin
        return (1 + math.cos(angle)) / 2 * (1 - abs(x) / 8), abs(x) > 4


class Beam(Plant):
    """A ball is rolled to a mark on a tilting beam, and must not fall off."""

    def draw(self, uniform):
        return uniform(-0.7, 0.7), 0.0, 0.0, uniform(-0.5, 0.5)

    def move(self, turn):
        x, speed, tilt, mark = self.state
        tilt = clip(tilt + 0.04 * turn, -0.3, 0.3)
        speed -= 0.35 * tilt
        self.state = x + 0.05 * speed, speed, tilt, mark
        return (-100.0, True) if abs(x) > 1 else (-abs(x - mark), False)


class Drone(Plant):
    """Two rotors carry a drone to the origin. It tips over easily."""

    horizon, controls = 200, 2

    def draw(self, uniform):
        return uniform(-2, 2), uniform(-2, 2), 0.0, 0.0, uniform(-0.3, 0.3), 0.0

    def move(self, left, right):
        x, y, vx, vy, tilt, spin = self.state
        thrust = 9.8 + 2.5 * (left + right)
        vx += 0.05 * (-thrust * math.sin(tilt) - 0.2 * vx)
        vy += 0.05 * (thrust * math.cos(tilt) - 9.8 - 0.2 * vy)
        spin += 0.05 * (4 * (right - left) - 0.5 * spin)
        self.state = x + 0.05 * vx, y + 0.05 * vy, vx, vy, tilt + 0.05 * spin, spin
        distance = math.hypot(x, y)
        return 1 / (1 + distance), distance > 5 or abs(tilt) > 1.3


class Docking(Plant):
    """A craft pays for fuel and earns for progress. It gets a prize if it arrives slowly."""

    horizon, controls = 300, 2

    def draw(self, uniform):
        return uniform(-1, 1), uniform(1, 2), uniform(-0.3, 0.3), uniform(-0.3, 0.3)

    def move(self, ax, ay):
        x, y, vx, vy = self.state
        before = math.hypot(x, y)
        vx, vy = vx + 0.02 * ax, vy + 0.02 * ay
        x, y = x + 0.05 * vx, y + 0.05 * vy
        self.state = x, y, vx, vy
        reward = 30 * (before - math.hypot(x, y)) - 0.1 * (abs(ax) + abs(ay))
        if y > 0 and abs(x) < 2 and y < 3:
            return reward, False
        docked = y <= 0 and abs(x) < 0.25 and math.hypot(vx, vy) < 0.3
        return reward + (100 if docked else -50), True


class Arm(Plant):
    """Two joints bring a hand to a point."""

    horizon, controls = 50, 2

    def draw(self, uniform):
        return uniform(-3, 3), uniform(-2, 2), 0.0, 0.0, uniform(-1.2, 1.2), uniform(-1.2, 1.2)

    def gap(self):
        a, b, _, _, x, y = self.state
        return math.cos(a) + math.cos(a + b) - x, math.sin(a) + math.sin(a + b) - y

    def observe(self):
        a, b, *rest = self.state
        return math.cos(a), math.sin(a), math.cos(b), math.sin(b), *rest, *self.gap()

    def move(self, first, second):
        a, b, spin_a, spin_b, x, y = self.state
        spin_a, spin_b = 0.8 * spin_a + 0.5 * first, 0.8 * spin_b + 0.5 * second
        self.state = a + 0.1 * spin_a, b + 0.1 * spin_b, spin_a, spin_b, x, y
        return -math.hypot(*self.gap()) - 0.02 * (first**2 + second**2), False


class Bell(Plant):
    """A heavy bell rings only after it has been pushed in rhythm. Each step before costs 1."""

    horizon = 150

    def draw(self, uniform):
        return uniform(-0.1, 0.1), 0.0

    def move(self, push):
        x, speed = self.state
        speed += 0.012 * push - 0.04 * x - 0.01 * speed
        self.state = x + speed, speed
        return -1.0, x > 1.2


class Beacon(Plant):
    """A rover is paid only for reaching a beacon, which a wall hides."""

    horizon, controls = 120, 2

    def draw(self, uniform):
        return uniform(0.1, 0.3), uniform(0.1, 0.5)

    def move(self, dx, dy):
        x, y = self.state
        new_x, new_y = clip(x + 0.08 * dx, 0, 1), clip(y + 0.08 * dy, 0, 1)
        blocked = (x < 0.5) != (new_x < 0.5) and new_y < 0.55
        self.state = x if blocked else new_x, new_y
        found = math.hypot(new_x - 0.8, new_y - 0.3) < 0.15
        return found * (1 - self.time / 200), found


class Warehouse(Plant):
    """Orders arrive two days late, and demand is random. Raw units: items and dollars."""

    horizon, levels = 60, 7

    def draw(self, uniform):
        return uniform(100, 500), uniform(0, 300), uniform(0, 300), uniform(100, 300)

    def move(self, order):
        stock, soon, later, usual = self.state
        demand = max(self.random.gauss(usual, 50), 0)
        stock += soon - demand
        self.state = max(stock, 0), later, 250 * (1 + order), usual
        return -2 * max(stock, 0) - 12 * max(-stock, 0), False


class Building(Plant):
    """Heating against the weather and a price that peaks daily. Raw units: kelvin and cents."""

    horizon, levels = 96, 5

    def draw(self, uniform):
        return uniform(288, 296), uniform(288, 294), uniform(268, 283)

    def observe(self):
        return *self.state, self.time % 24, 20 + 15 * math.sin(self.time * math.pi / 12)

    def move(self, power):
        air, walls, outside, _, price = self.observe()
        heat = 5 * (1 + power)
        air += 0.35 * heat + 0.2 * (walls - air) + 0.05 * (outside - air)
        walls += 0.05 * (air - walls) + 0.01 * (outside - walls)
        self.state = air, walls, outside + self.random.gauss(0, 0.5)
        return -heat * price - 40 * (air - 294) ** 2, False


class Battery(Plant):
    """Energy is bought when cheap and sold when dear. Raw units: kWh and dollars a MWh."""

    horizon, levels = 96, 3

    def draw(self, uniform):
        return 0.0, 60.0, uniform(0, 24)

    def observe(self):
        charge, price, hour = self.state
        return charge, price, math.sin(hour * math.pi / 12), math.cos(hour * math.pi / 12)

    def move(self, rate):
        charge, price, hour = self.state
        bought = clip(500 * rate, -charge, 3000 - charge)
        next_price = 60 + 30 * math.sin(hour * math.pi / 12) + self.random.gauss(0, 8)
        self.state = charge + bought, next_price, hour + 1
        return -(bought * price + 3 * abs(bought)) / 1000, False


class Junction(Plant):
    """A traffic light serves two queues, and a change wastes a step. Raw units: cars."""

    horizon, levels = 150, 2

    def draw(self, uniform):
        return uniform(0, 20), uniform(0, 20), 1

    def move(self, wish):
        north, east, green = self.state
        north, east = north + self.random.uniform(0, 4), east + self.random.uniform(0, 2.4)
        if (wish > 0) != green:
            green = 1 - green
        elif green:
            north = max(north - 4.5, 0)
        else:
            east = max(east - 4.5, 0)
        self.state = north, east, green
        return -north - east, False


class Racer(Plant):
    """A car earns its speed on a winding road, until it leaves it."""

    horizon, controls = 300, 2

    def draw(self, uniform):
        return uniform(-0.3, 0.3), 0.0, 5.0, uniform(0, 300)

    def observe(self):
        offset, heading, speed, place = self.state
        return offset, heading, speed, *(math.sin((place + ahead) / 40) for ahead in (0, 30))

    def move(self, steer, throttle):
        offset, heading, speed, place = self.state
        speed = clip(speed + 0.3 * throttle, 1, 30)
        heading += 0.05 * steer - 0.002 * speed * math.sin(place / 40)
        self.state = offset + 0.1 * speed * math.sin(heading), heading, speed, place + 0.1 * speed
        return 0.1 * speed * math.cos(heading), abs(offset) > 2


class Tram(Plant):
    """A tram pays for power, and gets a prize for stopping at a far platform. Raw units: metres."""

    horizon = 600

    def draw(self, uniform):
        return uniform(500, 700), 0.0, uniform(-0.1, 0.1)

    def move(self, lever):
        away, speed, slope = self.state
        speed = max(speed + 0.25 * (lever - slope - 0.03 * speed), 0)
        away -= 0.25 * speed
        self.state = away, speed, slope
        reward = 0.05 * speed - 0.2 * max(lever, 0)
        if away < -30:
            return reward - 50, True
        arrived = away < 30 and speed < 2
        return reward + 100 * arrived, arrived


class Fishery(Plant):
    """A depleted stock yields most if it is first left to grow back. Raw units: tonnes."""

    horizon, levels = 500, 5

    def draw(self, uniform):
        return uniform(1000, 3000), uniform(0.012, 0.018)

    def move(self, effort):
        stock, growth = self.state
        catch = 0.008 * (1 + effort) * stock
        stock += stock * (growth * (1 - stock / 10_000) + self.random.gauss(0, 0.005)) - catch
        self.state = stock, growth
        return catch, False


class Crane(Plant):
    """A hanging load is carried to a mark. Every step costs, until it hangs still there."""

    horizon = 500

    def draw(self, uniform):
        return uniform(-6, -3), 0.0, uniform(-0.2, 0.2), 0.0

    def move(self, push):
        x, speed, angle, spin = self.state
        push = 0.8 * push - 0.3 * speed
        spin -= 0.05 * (2 * math.sin(angle) + 0.5 * push * math.cos(angle))
        speed += 0.05 * push
        self.state = x + 0.05 * speed, speed, angle + 0.05 * spin, spin
        still = abs(x) < 0.5 and abs(speed) < 0.3 and math.hypot(angle, spin) < 0.15
        return -1 - 0.2 * abs(x), still


class Orchard(Plant):
    """Income is kept, or spent on saplings that repay it only much later. Raw units: trees."""

    horizon = 400

    def draw(self, uniform):
        return uniform(80, 120), 0.0

    def observe(self):
        return *self.state, self.time

    def move(self, wish):
        trees, saplings = self.state
        spent, grown = (1 + wish) / 2 * trees, 0.05 * saplings
        self.state = trees + grown, saplings + 0.009 * spent - grown
        return trees - spent, False


class Barge(Plant):
    """A barge pays for thrust, and gets a prize only beyond a far buoy. Jitter gets it nowhere."""

    horizon = 400

    def draw(self, uniform):
        return uniform(-1, 1), 0.0

    def move(self, thrust):
        place, speed = self.state
        speed += 0.02 * thrust - 0.1 * speed
        self.state = place + speed, speed
        arrived = place > 12
        return 50 * arrived - 0.03 * thrust**2, arrived


class Glider(Plant):
    """Diving pays at once. Climbing costs, and is repaid over hundreds of steps in faster air."""

    horizon = 1000

    def draw(self, uniform):
        return uniform(0, 0.05), 0.0

    def move(self, stick):
        height, pitch = self.state
        pitch += 0.3 * (stick - pitch)
        height = clip(height + 0.002 * pitch, 0, 1)
        self.state = height, pitch
        return 4 * height + 1 - pitch, False


class Rudder(Plant):
    """A ship holds its course in waves, or costs grow without bound. Raw units: degrees."""

    horizon, levels = 120, 5

    def draw(self, uniform):
        return uniform(-15, 15), uniform(-1, 1)

    def move(self, rudder):
        heading, turning = self.state
        turning += 0.8 * rudder - 0.04 * turning + self.random.gauss(0, 0.1)
        self.state = heading + 0.5 * turning, turning
        return -(heading**2) - 60 * rudder**2, False
