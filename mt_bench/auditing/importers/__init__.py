"""Other libraries' models: opening their files, and reading their trees and the constraints that they declare."""
