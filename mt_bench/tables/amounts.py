"""Numbers that carry the name of a currency or a unit, such as `CHF 1,250.50`, `6.023,09 kr` or `12 kg`."""

import functools
import re

import pandas as pd

GAPS = " \u00a0\u202f\u2009'’"  # what may stand between groups of digits

# Codes that are also everyday words, such as ALL and TOP, are left out.
_CURRENCY_NAMES = """
    AED ARS AUD BDT BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP GHS HKD HRK HUF IDR ILS INR ISK JPY KES KRW KWD KZT
    LKR MAD MXN MYR NGN NOK NZD PEN PHP PKR PLN QAR RMB RON RSD RUB SAR SEK SGD THB TRY TWD TZS UAH UGX USD VND XAF XOF
    ZAR kr Fr SFr zł Kč lei Rs Rp RM TL лв руб грн euro euros dollar dollars
    US$ A$ AU$ C$ CA$ HK$ MX$ NT$ NZ$ R$ S$ ₽ ₩ ₺ ₪ ₫ ₱ ฿ ₴ ₦ ₸ ¢ ￥ 円 元 원
"""
# Units match in this letter case alone, since mW is not MW. Multiples such as k and M are no units.
_UNIT_NAMES = """
    mg g kg Kg KG t lb lbs oz mm cm m km KM ft Ft in mi miles m2 m² m3 m³ sqm sqft ha ml mL l L cc gal
    ms s sec min h hr hrs hour hours day days week weeks month months yr yrs year years
    km/h m/s mph mpg rpm hp bhp PS W kW MW Wh kWh MWh V Hz MHz GHz kB KB MB GB TB °C °F ° bar psi Pa hPa kPa mmHg
    kcal ppm dB mg/dL mmol/L
"""
_SAME_UNIT = {"Kg": "kg", "KG": "kg", "KM": "km", "lbs": "lb", "m2": "m²", "m3": "m³", "mL": "ml", "L": "l"}
_SAME_UNIT |= {name: f"{name}s" for name in ("hr", "hour", "day", "week", "month", "yr", "year", "euro", "dollar")}
_CURRENCIES = {name.lower(): name for name in _CURRENCY_NAMES.split()}


def _any_of(names: str) -> str:
    return "|".join(map(re.escape, names.split()))


_CURRENCY = rf"(?i:{_any_of(_CURRENCY_NAMES)})\.?"
_NUMBER = rf"[(+−-]?[.,]?[0-9](?:[0-9.,{GAPS}]*[0-9])?(?:[.,]?[-–—])?\)?"
# These two are long, and pandas would parse them anew on every call, so they are compiled and applied cell by cell.
_NAME_FIRST = rf"^(?P<before>[(+−-]?)(?P<name>{_CURRENCY})[{GAPS}]*(?P<after>{_NUMBER})$"
_NAME_LAST = rf"^(?P<before>{_NUMBER})[{GAPS}]*(?P<name>{_CURRENCY}|{_any_of(_UNIT_NAMES)})(?P<after>\)?)$"
_PART_OF_A_NAME = "[^-+0-9.,$€£%() ]"  # every name has such a character
_WORD = r"[^0-9\s]{1,12}"
_ANY_AMOUNT = rf"(?:{_WORD}[{GAPS}]*)?{_NUMBER}(?:{_WORD})?(?:[{GAPS}]*{_WORD}){{0,2}}"


@functools.cache
def _name_patterns() -> tuple[re.Pattern[str], re.Pattern[str], re.Pattern[str]]:
    return re.compile(_PART_OF_A_NAME), re.compile(_NAME_FIRST), re.compile(_NAME_LAST)


def _match_name(cell: str) -> re.Match[str] | None:
    part_of_a_name, name_first, name_last = _name_patterns()
    if not part_of_a_name.search(cell):
        return None
    return name_first.match(cell) or name_last.match(cell)


def without_name(cell: str) -> str:
    """The cell with the name of any currency or unit taken off its number."""
    match = _match_name(cell)
    return match["before"] + match["after"] if match else cell


def unit_names(text: pd.Series) -> pd.Series:
    """The currency or unit of each cell that names one, in a single spelling."""
    candidates = text[text.str.contains(_PART_OF_A_NAME)]
    matches = map(_match_name, candidates.tolist())
    names = [_one_spelling(match["name"]) if match else None for match in matches]
    return pd.Series(names, index=candidates.index, dtype="str").dropna()


@functools.lru_cache(maxsize=256)
def _one_spelling(name: str) -> str:
    name = name.removesuffix(".")
    name = _CURRENCIES.get(name.lower(), name)
    return _SAME_UNIT.get(name, name)


def is_currency(name: str) -> bool:
    return name.lower() in _CURRENCIES


def could_be_codes(text: pd.Series) -> bool:
    """Whether a column is all of the kind CAD101 or 12g, or pads its numbers with zeros as in USD 007."""
    is_code = text.str.fullmatch("[A-Za-z]+[0-9]+|[0-9]+[A-Za-z]")
    return bool(is_code.all() or text.str.fullmatch("[^0-9]*0[0-9]+[^0-9]*").any())


def look_like_amounts(text: pd.Series) -> bool:
    """Whether most cells are a number with some word or sign, known to us or not. Codes such as E11.9 are not."""
    if text.empty or could_be_codes(text):
        return False
    amounts = text[text.str.fullmatch(_ANY_AMOUNT) & ~text.str.match("[A-Za-z][0-9]")]
    is_telling = amounts.str.contains(rf"[0-9][.,][0-9]|[0-9][{GAPS}]|[$€£¥₹]")
    return len(amounts) > len(text) / 2 and bool(is_telling.any() or len(unit_names(amounts)))
