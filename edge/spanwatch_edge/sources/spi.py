"""A device on Linux's spidev, in mode 0."""

import ctypes
import fcntl
import os
import struct

_WRITE_MODE = 0x40016B01
_ONE_MESSAGE = 0x40206B00
_TRANSFER = struct.Struct("=QQIIHB5x")
"""struct spi_ioc_transfer, which is the same on 32 and 64 bits."""


class SpiDevice:
    def __init__(self, path: str, speed_hz: int) -> None:
        self._speed_hz = speed_hz
        self._descriptor = os.open(path, os.O_RDWR)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.ioctl(self._descriptor, _WRITE_MODE, b"\0")
        except OSError as error:
            self.close()
            busy = isinstance(error, BlockingIOError)
            raise OSError(
                "another program is reading it" if busy else "it is not an SPI device"
            ) from error

    def exchange(self, sent: bytes) -> bytes:
        """What comes back while `sent` goes out, with the chip selected throughout."""
        both = ctypes.create_string_buffer(sent, len(sent))
        address = ctypes.addressof(both)
        fcntl.ioctl(
            self._descriptor,
            _ONE_MESSAGE,
            _TRANSFER.pack(address, address, len(sent), self._speed_hz, 0, 8),
        )
        return both.raw

    def close(self) -> None:
        os.close(self._descriptor)
