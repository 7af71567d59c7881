"""Numbers that carry the name of a currency or a unit, such as `CHF 1,250.50`, `6.023,09 kr` or `12 kg`."""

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
_NAME_FIRST = rf"^([(+−-]?)({_CURRENCY})[{GAPS}]*({_NUMBER})$"
_NAME_LAST = rf"^({_NUMBER})[{GAPS}]*({_CURRENCY}|{_any_of(_UNIT_NAMES)})(\)?)$"
_WORD = r"[^0-9\s]{1,12}"
_ANY_AMOUNT = rf"(?:{_WORD}[{GAPS}]*)?{_NUMBER}(?:{_WORD})?(?:[{GAPS}]*{_WORD}){{0,2}}"


def without_names(text: pd.Series) -> pd.Series:
    """The cells with the name of any currency or unit taken off their number."""
    return text.str.replace(_NAME_FIRST, r"\1\3", regex=True).str.replace(_NAME_LAST, r"\1\3", regex=True)


def unit_names(text: pd.Series) -> pd.Series:
    """The currency or unit of each cell that names one, in a single spelling."""
    first = text[text.str.match(_NAME_FIRST)].str.replace(_NAME_FIRST, r"\2", regex=True)
    last = text[text.str.match(_NAME_LAST)].str.replace(_NAME_LAST, r"\2", regex=True)
    names = pd.concat([first, last])
    return names.map({name: _one_spelling(name) for name in names.unique()})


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
